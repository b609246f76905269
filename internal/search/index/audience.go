package index

import (
	"encoding/binary"
	"hash/maphash"
	"iter"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/backend/mongodb"
	"github.com/parse-mcp/caddy-parse-mcp/security"
)

const (
	noAudience = -1
	hashSize   = 8
	sieveSize  = 4096
)

// Names are kept as hashes, which are small and quick to compare. Nobody can aim at a collision,
// and one would only make the index suggest a row in vain.
var seed = maphash.MakeSeed()

// An audience is a tenant and the subjects of an ACL. Many rows share one, so a search judges it once.
type audience struct {
	// key is the hash of the tenant, and then that of each reader, users first.
	key string
	// rows counts whatever refers to the audience.
	rows int
	// users is how many of the readers are neither a role nor the public.
	users int
}

// unknownReaders stands for an ACL that was too long to keep of a row that is left out. It admits anyone.
const unknownReaders = "\x00"

func hashOf(name string) string {
	return string(binary.LittleEndian.AppendUint64(nil, maphash.String(seed, name)))
}

var unknownHash = hashOf(unknownReaders)

func (a audience) tenant() string  { return a.key[:hashSize] }
func (a audience) isUnknown() bool { return a.key[hashSize:] == unknownHash }
func (a audience) isPrivate() bool { return a.users == 1 && len(a.key) == 2*hashSize }
func (a audience) bytes() int      { return audienceBytes + len(a.key) }

// An owner is who a row counts against when room is short. Parse does not record who wrote a row.
type owner struct{ tenant, readers string }

// owners yields each user among the readers or, if there is none, the readers together.
func (a audience) owners() iter.Seq[owner] {
	return func(yield func(owner) bool) {
		readers := a.key[hashSize:]
		if a.users == 0 {
			yield(owner{a.tenant(), readers})
			return
		}
		for i := range a.users {
			if !yield(owner{a.tenant(), readers[i*hashSize : (i+1)*hashSize]}) {
				return
			}
		}
	}
}

type audiences struct {
	list  []audience
	byKey map[string]int32
	free  []int32
}

// join counts a stored row into its audience.
func (a *audiences) join(row bson.Raw, tenantColumn string) int32 {
	tenant, _ := row.Lookup(tenantColumn).StringValueOK()
	var users, groups []string
	for _, reader := range readersOf(row) {
		if reader == "*" || strings.HasPrefix(reader, "role:") {
			groups = append(groups, reader)
		} else if reader != unknownReaders {
			users = append(users, reader)
		}
	}
	var hashes []byte
	for _, name := range slices.Concat([]string{tenant}, users, groups) {
		hashes = binary.LittleEndian.AppendUint64(hashes, maphash.String(seed, name))
	}
	return a.joinKey(string(hashes), len(users))
}

func (a *audiences) joinKey(key string, users int) int32 {
	at, known := a.byKey[key]
	if !known {
		if a.byKey == nil {
			a.byKey = map[string]int32{}
		}
		at = takeSlot(&a.list, &a.free)
		a.byKey[key] = at
		a.list[at] = audience{key: key, users: users}
	}
	a.stay(at)
	return at
}

// stay keeps an audience until one more leave.
func (a *audiences) stay(at int32) { a.list[at].rows++ }

// forgetReaders moves a row to the audience of its tenant whose readers are unknown.
func (a *audiences) forgetReaders(at int32) int32 {
	key := a.list[at].tenant() + unknownHash
	a.leave(at)
	return a.joinKey(key, 0)
}

// readersOf takes a row with no ACL, or one of a shape that Parse never writes, for public.
func readersOf(row bson.Raw) []string {
	var readers []string
	stored := row.Lookup("_rperm")
	if stored.Type != bson.TypeArray {
		return []string{"*"}
	}
	if err := stored.Unmarshal(&readers); err != nil {
		return []string{"*"}
	}
	slices.Sort(readers)
	return readers
}

func (a *audiences) leave(at int32) {
	a.list[at].rows--
	if a.list[at].rows == 0 {
		delete(a.byKey, a.list[at].key)
		a.list[at] = audience{}
		a.free = append(a.free, at)
	}
}

// admittedBy says of each audience whether a View's ACL and tenant rules admit its rows.
func (a *audiences) admittedBy(view *security.View) []bool {
	var subjects *nameSet
	for _, rule := range mongodb.Conjuncts(view.Rows()) {
		if acl, ok := rule.(security.ACL); ok {
			subjects = setOf("", acl.Subjects)
		}
	}
	column, limit := view.TenantScope()
	prefix := ""
	if column.Type == security.TypePointer {
		prefix = column.TargetClass + "$"
	}
	tenants := setOf(prefix, limit)
	admitted := make([]bool, len(a.list))
	for i, audience := range a.list {
		if audience.rows == 0 {
			continue
		}
		admitted[i] = tenants.holdsAny(audience.tenant()) &&
			(subjects.holdsAny(audience.key[hashSize:]) || audience.isUnknown())
	}
	return admitted
}

// A nameSet holds hashes, behind a sieve that turns most others away sooner. Nil holds them all.
type nameSet struct {
	sieve  [sieveSize]bool
	hashes []uint64
}

func setOf(prefix string, names []string) *nameSet {
	if len(names) == 0 {
		return nil
	}
	set := new(nameSet)
	for _, name := range names {
		hash := maphash.String(seed, prefix+name)
		set.sieve[hash%sieveSize] = true
		set.hashes = append(set.hashes, hash)
	}
	slices.Sort(set.hashes)
	return set
}

func (s *nameSet) holdsAny(hashes string) bool {
	if s == nil {
		return true
	}
	for ; hashes != ""; hashes = hashes[hashSize:] {
		hash := binary.LittleEndian.Uint64([]byte(hashes[:hashSize]))
		if !s.sieve[hash%sieveSize] {
			continue
		}
		if _, found := slices.BinarySearch(s.hashes, hash); found {
			return true
		}
	}
	return false
}
