package security

import (
	"encoding/json"
	"testing"
)

// testSchema has an Order class with the given class-level permissions, or none if they are "".
func testSchema(tb testing.TB, permissions string) *Schema {
	tb.Helper()
	order := Class{Name: "Order", Fields: []Field{
		{Name: "objectId", Type: TypeString}, {Name: "createdAt", Type: TypeDate}, {Name: "ACL", Type: TypeACL},
		{Name: "org", Type: TypeString}, {Name: "total", Type: TypeNumber}, {Name: "cost", Type: TypeNumber},
		{Name: "due", Type: TypeDate}, {Name: "tags", Type: TypeArray}, {Name: "meta", Type: TypeObject},
		{Name: "owner", Type: TypePointer, TargetClass: "_User"},
		{Name: "card", Type: TypePointer, TargetClass: "Card"},
	}}
	if permissions != "" {
		if err := json.Unmarshal([]byte(permissions), &order.Permissions); err != nil {
			tb.Fatal(err)
		}
	}
	user := Class{Name: "_User", Fields: []Field{
		{Name: "objectId", Type: TypeString}, {Name: "email", Type: TypeString},
	}}
	return NewSchema([]Class{
		order, user, {Name: "Card"}, {Name: "_Session"}, {Name: "_Installation"}, {Name: "Product"},
	})
}

var testPolicy = &Policy{Classes: map[string]ClassPolicy{
	"Order": {Fields: []string{"org", "total", "due", "tags", "meta", "owner", "card"}},
	"Card":  {Hidden: HideAlways},
}}

func mustView(tb testing.TB, access *Access, class string) *View {
	tb.Helper()
	view, err := access.View(class, Find)
	if err != nil {
		tb.Fatal(err)
	}
	return view
}

func kindOf(err error) DenialKind {
	if err == nil || AsError(err).Details == nil {
		return ""
	}
	return AsError(err).Details.Kind
}
