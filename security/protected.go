package security

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// protection is what Parse's protectedFields hide from one principal in one class.
type protection struct {
	// fields are hidden on every row that nothing below reveals them on.
	fields []string
	// reveals narrow fields on the rows that name the user.
	reveals []reveal
	userID  string
	// ownRow lifts everything on the user's own _User row.
	ownRow bool
}

// reveal is a userField set: where field names the user, only keeps stay hidden.
type reveal struct {
	field string
	keeps []string
}

func (a *Access) protectionOf(class *Class) protection {
	who := &a.principal
	if who.Master {
		return protection{}
	}
	sets := a.protectedSets(class)
	p := protection{
		userID: who.UserID,
		ownRow: class.Name == userClass && who.UserID != "" && !a.policy.ProtectOwnUser,
	}
	// As in Parse Server, a field stays hidden only if every set that applies hides it.
	first := true
	for _, key := range slices.Sorted(maps.Keys(sets)) {
		field, perRow := strings.CutPrefix(key, userFieldPrefix)
		if perRow && who.UserID != "" {
			p.reveals = append(p.reveals, reveal{field: field, keeps: sets[key]})
			continue
		}
		if !a.setApplies(key) {
			continue
		}
		if first {
			p.fields = sets[key]
			first = false
		} else {
			p.fields = intersect(p.fields, sets[key])
		}
	}
	return p
}

// Protecting returns an Access whose Views also protect the fields that find returns, from owners and
// roles too. It is for rules of Parse Server that neither the schema nor the policy shows. find is
// given a View that is still being made, for its class, its route and [View.PublicColumns]. The Views
// of [Access.Listed] do not ask it.
func (a *Access) Protecting(find func(*View) []string) *Access {
	protecting := *a
	protecting.findProtected = find
	protecting.views = nil
	return &protecting
}

// PublicColumns returns the columns that the policy shows, and that neither it nor the schema protects
// from an anonymous client. They are the same for every principal. Those that every class has are left out.
func (v *View) PublicColumns() []string {
	public := *v
	public.protection = protection{fields: v.access.protectedSets(v.class)[everyone]}
	return slices.DeleteFunc(public.columnNames(), isDefaultField)
}

// add hides more fields on every row but the user's own.
func (p *protection) add(fields []string) {
	p.fields = slices.Concat(p.fields, fields)
	for i, r := range p.reveals {
		p.reveals[i].keeps = slices.Concat(r.keeps, fields)
	}
}

// setApplies reports whether a key of protectedFields stands for the principal.
func (a *Access) setApplies(key string) bool {
	if key == authenticated {
		return a.principal.signedIn()
	}
	return slices.Contains(a.subjects, key)
}

// protectedSets unites the class's own sets with those of the server option, key by key.
func (a *Access) protectedSets(class *Class) map[string][]string {
	sets := maps.Clone(class.Permissions.protectedFields)
	statesEveryone := false
	for _, spelling := range a.spellings(class.Name) {
		for key, fields := range a.policy.ProtectedFields[spelling] {
			sets = addToSet(sets, key, a.columnNames(class, fields)...)
			statesEveryone = statesEveryone || key == everyone
		}
	}
	// Parse Server drops its default in just this case.
	if class.Name == userClass && (!statesEveryone || !a.policy.ProtectOwnUser) {
		sets = addToSet(sets, everyone, "email")
	}
	return sets
}

// addToSet adds fields to a copy of one set, because the schema shares the original.
func addToSet(sets map[string][]string, key string, fields ...string) map[string][]string {
	if sets == nil {
		sets = map[string][]string{}
	}
	sets[key] = slices.Concat(sets[key], fields)
	return sets
}

// covers reports whether the field is hidden on some rows, and so cannot be filtered on.
func (p *protection) covers(field string) bool { return slices.Contains(p.fields, field) }

// coversAllRows reports whether no row can reveal the field.
func (p *protection) coversAllRows(field string) bool {
	if p.ownRow || !p.covers(field) {
		return false
	}
	return every(p.reveals, func(r reveal) bool { return slices.Contains(r.keeps, field) })
}

// on returns the fields hidden on a row, given a test of whether a column names the user.
func (p *protection) on(objectID string, namesUser func(field string) bool) []string {
	if p.ownRow && objectID == p.userID {
		return nil
	}
	hidden := p.fields
	for _, r := range p.reveals {
		if len(hidden) > 0 && namesUser(r.field) {
			hidden = intersect(hidden, r.keeps)
		}
	}
	return hidden
}

// onRead is on for a row that a reader has stripped already. If the deciding column went with
// the rest, or was included and so may have lost the user, the reader's decision stands.
func (p *protection) onRead(row gjson.Result, b *branch) []string {
	if len(p.fields) == 0 {
		return nil
	}
	return p.on(member(row, objectIDField).Str, func(field string) bool {
		if b.below(field) != nil {
			return true
		}
		value := member(row, field)
		if !value.Exists() {
			return p.covers(field)
		}
		if !value.IsArray() {
			return member(value, objectIDField).Str == p.userID
		}
		for _, user := range value.ForEach {
			if member(user, objectIDField).Str == p.userID {
				return true
			}
		}
		return false
	})
}

func intersect(a, b []string) []string {
	return slices.DeleteFunc(slices.Clone(a), func(name string) bool { return !slices.Contains(b, name) })
}
