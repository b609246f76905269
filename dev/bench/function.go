package main

import (
	"path/filepath"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

// functionCPU is the most of Caddy's CPU that one call of a function may take.
const functionCPU = time.Millisecond

// functionBlock asks for all that a call can cost: a row read as the caller, binds, a header and policy.
const functionBlock = `
function show_ticket {
	calls showTicket
	permission readonly
	param ticket id:Ticket {
		required
		send_as ticketId
	}
	bind userId {parse_mcp.user_id}
	bind subject {param.ticket.subject}
	header sessiontoken {parse_mcp.session_token}
	returns Ticket
	error_key error
}`

var functionTool = tool{"show_ticket", `{"ticket":"KEY"}`}

func functionCode() (string, error) {
	root, err := stack.Root()
	return filepath.Join(root, "dev", "bench", "function.js"), err
}

// printFunction adds the function's CPU against its target, if it was measured.
func (r results) printFunction(text *markdown) {
	t := r.find(function, throughREST)
	if t == nil {
		return
	}
	used := t.typical().serverCPU
	text.table("Work", "Caddy's CPU ms a call", "Target")
	text.row("%s | %.2f | %.2f, %s",
		function, used.Seconds()*1000, functionCPU.Seconds()*1000, verdict(used <= functionCPU))
}
