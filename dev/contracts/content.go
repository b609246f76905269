package contracts

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

const (
	customersEach = 4
	notesEach     = 3
)

var (
	// The companies differ in size, so that one's total cannot pass for the other's. North's contracts
	// fill more than one result.
	contractsOf = map[string]int{North: 70, South: 23}

	statuses = []string{"draft", "sent", "signed", "signed", "declined"}
	regions  = []string{"coast", "hills", "coast", "plains"}
	opening  = time.Date(2025, 1, 6, 9, 0, 0, 0, time.UTC)
)

func content(people []Person) map[string][]stack.Object {
	rows := map[string][]stack.Object{}
	add := func(class string, row stack.Object) { rows[class] = append(rows[class], row) }
	for _, company := range []string{North, South} {
		add("Company", stack.Object{"objectId": company, "name": "Sample company " + company})
		var staff []Person
		for _, person := range people {
			if slices.Contains(person.Companies, company) {
				staff = append(staff, person)
				add("Profile", profile(company, person))
			}
		}
		for n := range customersEach {
			add("Customer", customer(company, n))
		}
		for n := range contractsOf[company] {
			add("Contract", contract(company, n, staff[n%len(staff)]))
			if n%2 == 0 {
				add("Invoice", invoice(company, n))
			}
		}
	}
	for i, person := range people {
		for n := range notesEach + i {
			add("Note", note(person, n))
		}
	}
	for _, class := range rows {
		slices.SortFunc(class, func(a, b stack.Object) int { return strings.Compare(a.ID(), b.ID()) })
	}
	return rows
}

func id(of, kind string, n int) string { return fmt.Sprintf("%s-%s-%02d", of, kind, n) }

func profile(company string, person Person) stack.Object {
	return stack.Object{
		"objectId": company + "-" + person.ID,
		"company":  stack.Pointer("Company", company),
		"user":     person.Pointer(),
		"manager":  person.Manages == company,
	}
}

func customer(company string, n int) stack.Object {
	return stack.Object{
		"objectId": id(company, "customer", n),
		"company":  stack.Pointer("Company", company),
		"name":     fmt.Sprintf("Customer %d of %s", n, company),
		"region":   regions[n],
	}
}

func contract(company string, n int, owner Person) stack.Object {
	row := stack.Object{
		"objectId":     id(company, "contract", n),
		"company":      stack.Pointer("Company", company),
		"customer":     stack.Pointer("Customer", id(company, "customer", n%customersEach)),
		"owner":        owner.Pointer(),
		"title":        fmt.Sprintf("Contract %d of %s", n, company),
		"status":       statuses[n%len(statuses)],
		"value":        1000 + 37*n,
		"startsAt":     stack.Date(opening.AddDate(0, 0, 3*n)),
		"confidential": n%7 == 2,
	}
	if row["status"] != "draft" {
		row["fileUrl"] = "https://files.example/" + row.ID() + ".pdf"
	}
	return row
}

func invoice(company string, n int) stack.Object {
	return stack.Object{
		"objectId": id(company, "invoice", n),
		"company":  stack.Pointer("Company", company),
		"contract": stack.Pointer("Contract", id(company, "contract", n)),
		"amount":   100 + 11*n,
		"paid":     n%3 == 0,
	}
}

// note points to a contract of either company, and so often to one that its owner may not see.
func note(owner Person, n int) stack.Object {
	company := []string{North, South}[n%2]
	return stack.Object{
		"objectId": id(owner.ID, "note", n),
		"owner":    owner.Pointer(),
		"contract": stack.Pointer("Contract", id(company, "contract", n)),
		"text":     fmt.Sprintf("Note %d of %s", n, owner.ID),
	}
}
