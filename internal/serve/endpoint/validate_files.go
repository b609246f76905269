package endpoint

import (
	"github.com/parse-mcp/caddy-parse-mcp/internal/files"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

func (s *Spec) validateFiles() error {
	settings := s.App.Files
	if settings == nil {
		return s.eachClass(func(_ string, class security.ClassPolicy) error {
			return option.FailIf(len(class.FileFields) > 0, "file_fields", "needs the handler's option files")
		})
	}
	return option.In("files", option.First(
		s.checkValues("origins", files.CheckOrigin, settings.Origins...),
		option.NotNegative("max_size", settings.MaxSize),
	))
}
