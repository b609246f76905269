package siege

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// An errand is something that an ordinary user does. It checks its own answer.
type errand struct {
	name string
	run  func(context.Context, client) error
}

// ordinary returns a client of one of the ordinary users, who speak each version of HTTP in turn.
func (s *server) ordinary(user int) client {
	p := []protocol{overHTTP1, overHTTP2, overHTTP3}[user%3]
	return s.client(s.world.users[user], p).with(crowdHeader, "yes")
}

func asking(name, tool, arguments, want string) errand {
	return errand{name, func(ctx context.Context, c client) error { return c.call(ctx, tool, arguments).problem(want) }}
}

func (w *world) errands() []errand {
	half := fmt.Sprint(tickets / 2)
	return []errand{
		asking("get", "get_object", `{"class_name":"Ticket","object_id":"`+w.ticketID+`"}`, "Ticket 0"),
		asking("get through REST", "get_object", `{"class_name":"Contract","object_id":"`+w.contractID+`"}`, "Terms"),
		asking("query", "query_class", `{"class_name":"Ticket","where":{"status":"open"},"limit":20}`,
			`"result_count":20`),
		asking("count", "count_objects", `{"class_name":"Ticket","where":{"status":"open"}}`, half),
		asking("group", "group_by", `{"class_name":"Ticket","field":"status"}`, half),
		asking("search", "atlas_text_search", `{"class_name":"Note","query":"refund"}`, "A refund was sent"),
		asking("search after churn", "atlas_text_search", `{"class_name":"Board","query":"refund"}`,
			"A refund was sent"),
		{"body of unknown length", countInChunks},
		{"subscription", subscribeAndLeave},
	}
}

func countInChunks(ctx context.Context, c client) error {
	body := strings.NewReader(callBody("count_objects", `{"class_name":"Ticket"}`))
	got := readAnswer(c.start(ctx, http.MethodPost, body, -1))
	return got.problem(fmt.Sprint(tickets))
}

func subscribeAndLeave(ctx context.Context, c client) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	session, got := c.inSession(ctx)
	if err := got.problem(""); err != nil {
		return err
	}
	listened := session.listen(ctx)
	subscribed := session.rpc(ctx, "resources/subscribe", `{"uri":"parse://Ticket/samples"}`)
	ended := session.send(ctx, http.MethodDelete, "")
	return errors.Join(listened.problem(""), subscribed.problem(""), ended.problem(""))
}

// readAsApp is a request of the app's own, straight to Parse Server.
func (w *world) readAsApp(ctx context.Context) error {
	_, err := w.app.As(w.users[0].SessionToken).Get(ctx, "Ticket", w.ticketID)
	return err
}
