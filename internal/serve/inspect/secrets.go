package inspect

import (
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func soundsSecret(name string) bool { return names.SoundsSecret(name) }

// looksSecret spares the types that can only be about a secret, such as the Date passwordChangedAt.
func looksSecret(field security.Field) bool {
	switch field.Type {
	case security.TypeBoolean, security.TypeDate, security.TypePointer, security.TypeRelation:
		return false
	}
	return soundsSecret(field.Name)
}
