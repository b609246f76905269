package security

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/parse-mcp/caddy-parse-mcp/internal/extjson"
)

// This file decides whose a new row is: its tenant, its user and its ACL.

const (
	ownerACL        = "owner"
	classDefaultACL = "class_default"
	// currentUser is the key that stands for the creator, as in Parse's own default ACLs.
	currentUser = "currentUser"
)

// isTenantColumn holds for a principal who bypasses the scope too.
func (v *View) isTenantColumn(field Field) bool {
	scope, _ := v.class.resolve(v.policy.TenantScope)
	return v.policy.TenantScope != "" && scope.Name == field.Name
}

// tenantOf reads the tenant from a value of the tenant column, in Parse's JSON form.
func tenantOf(value gjson.Result) string { return extjson.TextOrMember(value, objectIDField) }

// tenantEdit accepts only one of the caller's own tenants. Its row need not be visible: the class
// of tenants is often hidden.
func (v *View) tenantEdit(field Field, value gjson.Result) (Edit, error) {
	parser := whereParser{view: v, concealedTargets: true}
	read, err := parser.value(Path{Field: field}, value)
	tenant, ok := tenantIn(read)
	if err != nil || !ok || !slices.Contains(v.tenants, tenant) {
		own := strings.Join(v.distinctTenants(), ", ")
		return Edit{}, Denied(TenantDenied, "%s must be a tenant of yours: %s.", field.Name, own)
	}
	return setTenant(field, tenant), nil
}

func setTenant(field Field, tenant string) Edit {
	edit := Edit{Path: Path{Field: field}, Value: encode(tenant)}
	if field.Type == TypePointer {
		edit.Value = encode(inParseForm(Pointer{field.TargetClass, tenant}))
	}
	return edit
}

func (v *View) distinctTenants() []string {
	return slices.Compact(slices.Sorted(slices.Values(v.tenants)))
}

// stamp gives a new row its tenant, its user and its ACL.
func (w *Write) stamp() error {
	if err := w.stampTenant(); err != nil {
		return err
	}
	w.stampUser()
	if err := w.checkStaysPersonal(gjson.Result{}); err != nil {
		return err
	}
	acl, err := w.view.newACL()
	if err != nil {
		return err
	}
	w.ACL = acl
	return nil
}

func (w *Write) stampTenant() error {
	v := w.view
	if v.policy.TenantScope == "" {
		return nil
	}
	field, exists := v.class.resolve(v.policy.TenantScope)
	if !exists {
		return v.unenforceable(errors.New("tenant_scope " + v.policy.TenantScope + " is not a column"))
	}
	given := slices.IndexFunc(w.Edits, func(edit Edit) bool { return v.isTenantColumn(edit.Path.Field) })
	if given >= 0 {
		w.Tenant = tenantOf(gjson.ParseBytes(w.Edits[given].Value))
	} else if tenants := v.distinctTenants(); len(tenants) == 1 {
		w.Tenant = tenants[0]
		w.Edits = append(w.Edits, setTenant(field, w.Tenant))
	}
	if w.Tenant == "" {
		return Denied(TenantDenied, "You can reach several tenants. Set %s to the one that the new row belongs to.",
			field.Name)
	}
	return nil
}

type aclEntry struct {
	Read  bool `json:"read,omitempty"`
	Write bool `json:"write,omitempty"`
}

// readCreateACL returns the entries that create_acl stands for, or nil for the class's default.
func readCreateACL(option json.RawMessage) (map[string]aclEntry, error) {
	switch gjson.ParseBytes(option).Str {
	case ownerACL:
		return map[string]aclEntry{currentUser: {Read: true, Write: true}}, nil
	case classDefaultACL:
		return nil, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(option))
	decoder.DisallowUnknownFields()
	var acl map[string]aclEntry
	err := decoder.Decode(&acl)
	_, hasEmptyKey := acl[""]
	if err != nil || acl == nil || hasEmptyKey {
		return nil, errors.New("create_acl takes owner, class_default, or an ACL such as " +
			"`{\"role:staff\": {\"read\": true}}`")
	}
	return acl, nil
}

// newACL returns the ACL of a new row, or nil for the class's default.
func (v *View) newACL() (json.RawMessage, error) {
	who := &v.access.principal
	option := v.policy.CreateACL
	if option == nil && who.UserID == "" {
		return nil, nil
	}
	if option == nil {
		option = encode(ownerACL)
	}
	acl, err := readCreateACL(option)
	if err != nil {
		return nil, err
	}
	if acl == nil {
		return nil, nil
	}
	own, namesCreator := acl[currentUser]
	delete(acl, currentUser)
	switch {
	case namesCreator && who.UserID != "":
		acl[who.UserID] = own
	case namesCreator && !who.Master:
		return nil, Errorf(AccessDenied,
			"A new row of %s belongs to the user who creates it, and you are not signed in.", v.Class())
	}
	return encode(acl), nil
}

func (c ClassPolicy) validateWrites() error {
	for _, field := range c.WritableFields {
		if checkWrittenKey(field) != nil {
			return errors.New("writable_fields names " + field + ", which is reserved and can never be written")
		}
	}
	if c.CreateACL != nil {
		if _, err := readCreateACL(c.CreateACL); err != nil {
			return err
		}
	}
	return checkFieldNames("writable_fields", c.WritableFields)
}
