package main

import (
	"bytes"
	"fmt"
	"strconv"
)

// A work is one kind of call.
type work string

const (
	get      work = "Get by id"
	rows     work = "50 rows"
	count    work = "Count"
	group    work = "Group-by"
	join     work = "Pointer join"
	function work = "Function"

	pageLength = 50
	// rowMark starts each ticket's subject, so rows can be counted in any format.
	rowMark = "Case #"
)

var works = []work{get, rows, count, group, join, function}

// A question is one call of a work, and what its answer must hold.
type question struct {
	// key is the id of a ticket or the name of a queue, if the work takes one.
	key string
	// texts must appear in this order.
	texts []string
	rows  int
}

// questions returns the calls of a work, for a server that sees every ticket or only the readable ones.
func (s size) questions(w work, seesAll bool) (all []question) {
	visible := func(ticket int) bool { return seesAll || s.readable(ticket) }
	switch w {
	case get, function:
		for n := range s.tickets {
			// A prime stride visits the tickets in no order that a cache could use.
			if ticket := n * 7919 % s.tickets; s.readable(ticket) {
				all = append(all, question{ticketID(ticket), []string{subject(ticket)}, 1})
			}
		}
	case rows, join:
		for queue := range s.queues() {
			q := question{key: queueName(queue)}
			for place := queueLength - 1; q.rows < pageLength; place-- {
				if ticket := s.ticketAt(queue, place); visible(ticket) {
					q.texts, q.rows = append(q.texts, subject(ticket)), q.rows+1
					if w == join {
						q.texts = append(q.texts, projectName(projectOf(ticket)))
					}
				}
			}
			all = append(all, q)
		}
	case count, group:
		totals := map[string]int{}
		for ticket := range s.tickets {
			if visible(ticket) {
				totals[status(ticket)]++
			}
		}
		all = []question{{}}
		for _, name := range statuses {
			if w == group || name == "open" {
				all[0].texts = append(all[0].texts, strconv.Itoa(totals[name]))
			}
		}
	}
	return all
}

// check finds a wrong reply without decoding it, which would take CPU from the servers. An MCP
// result may hold its rows twice: as text, and as structuredContent.
func (q question) check(reply []byte) error {
	copies := 1 + bytes.Count(reply, []byte(`"structuredContent"`))
	if found := bytes.Count(reply, []byte(rowMark)); found != q.rows*copies && found != q.rows {
		return fmt.Errorf("want %d rows, got %d in: %.500s", q.rows, found, reply)
	}
	rest := reply
	for _, text := range q.texts {
		var found bool
		rest, found = after(rest, text)
		if !found {
			return fmt.Errorf("%q is missing or out of order in: %.500s", text, reply)
		}
	}
	return nil
}

// after returns what follows text, where it is not part of a longer number.
func after(reply []byte, text string) (rest []byte, found bool) {
	isDigit := func(at int) bool { return at >= 0 && at < len(reply) && reply[at] >= '0' && reply[at] <= '9' }
	for from := 0; ; from++ {
		skipped := bytes.Index(reply[from:], []byte(text))
		if skipped < 0 {
			return nil, false
		}
		from += skipped
		if !isDigit(from-1) && !isDigit(from+len(text)) {
			return reply[from+len(text):], true
		}
	}
}
