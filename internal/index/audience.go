package index

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	noAudience = -1
	// separator is in no subject or tenant that Parse accepts. One that held it could only make
	// the index suggest too many rows or too few.
	separator = "\x00"
)

// An audience is a tenant and the subjects of an ACL. Many rows share one, so a search judges it once.
type audience struct {
	// key is the tenant and then the readers, with separators between.
	key  string
	rows int
}

type audiences struct {
	list  []audience
	byKey map[string]int32
	free  []int32
}

// join counts a stored row into its audience.
func (a *audiences) join(row bson.Raw, tenantColumn string) int32 {
	tenant, _ := row.Lookup(tenantColumn).StringValueOK()
	key := tenant + separator + strings.Join(readersOf(row), separator)
	at, known := a.byKey[key]
	if !known {
		if a.byKey == nil {
			a.byKey = map[string]int32{}
		}
		at = takeSlot(&a.list, &a.free)
		a.byKey[key], a.list[at].key = at, key
	}
	a.list[at].rows++
	return at
}

// readersOf takes a row with no ACL, or one of a shape that Parse never writes, for public.
func readersOf(row bson.Raw) []string {
	var readers []string
	if stored := row.Lookup("_rperm"); stored.Type != bson.TypeArray || stored.Unmarshal(&readers) != nil {
		return []string{"*"}
	}
	slices.Sort(readers)
	return readers
}

func (a *audiences) leave(at int32) {
	if a.list[at].rows--; a.list[at].rows == 0 {
		delete(a.byKey, a.list[at].key)
		a.list[at], a.free = audience{}, append(a.free, at)
	}
}

// admittedBy says of each audience whether a View's ACL and tenant rules admit its rows.
func (a *audiences) admittedBy(view *security.View) []bool {
	var subjects, tenants map[string]bool // nil admits all
	for _, rule := range mongodb.Conjuncts(view.Rows()) {
		if acl, ok := rule.(security.ACL); ok {
			subjects = setOf("", acl.Subjects)
		}
	}
	if column, limit := view.TenantScope(); column.Type == security.TypePointer {
		tenants = setOf(column.TargetClass+"$", limit)
	} else {
		tenants = setOf("", limit)
	}
	admitted := make([]bool, len(a.list))
	for i, audience := range a.list {
		tenant, readers, _ := strings.Cut(audience.key, separator)
		admitted[i] = (tenants == nil || tenants[tenant]) && (subjects == nil || namesAny(readers, subjects))
	}
	return admitted
}

func namesAny(readers string, subjects map[string]bool) bool {
	for reader := range strings.SplitSeq(readers, separator) {
		if subjects[reader] {
			return true
		}
	}
	return false
}

func setOf(prefix string, members []string) map[string]bool {
	if len(members) == 0 {
		return nil
	}
	set := make(map[string]bool, len(members))
	for _, member := range members {
		set[prefix+member] = true
	}
	return set
}
