package helpdesk

import (
	"context"
	_ "embed" // For the attachments.
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// AttachedTicket is the id of acme's ticket that has a screenshot and a PDF. Only they say why the
// export failed, and that the customer has paid for more.
const AttachedTicket = "acme-attached"

// Chromium made both, from made-up pages.
var (
	//go:embed attachments/export-error.png
	screenshot []byte
	//go:embed attachments/order-form.pdf
	orderForm []byte
)

func (t *Tenant) createAttachedTicket(ctx context.Context, parse *stack.Parse, today time.Time) error {
	image, err := parse.Master().Upload(ctx, "export-error.png", screenshot)
	if err != nil {
		return err
	}
	document, err := parse.Master().Upload(ctx, "order-form.pdf", orderForm)
	if err != nil {
		return err
	}
	requester, both := t.Customers[0], stack.Access{Read: true, Write: true}
	created := stack.Date(today.Add(-day))
	_, err = parse.Maintenance().Create(ctx, "Ticket", stack.Object{
		"objectId":   AttachedTicket,
		"createdAt":  created,
		"updatedAt":  created,
		"subject":    "The monthly report fails",
		"body":       "The screenshot shows what happens. Our order form is attached too.",
		"status":     "open",
		"priority":   2,
		"tags":       []string{"reports"},
		"screenshot": image,
		"document":   document,
		"org":        t.org(),
		"requester":  requester.Pointer(),
		"ACL":        stack.ACL{requester.ID: both, "role:" + t.staffRole(): both},
	})
	return err
}
