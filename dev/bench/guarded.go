package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// A guarded total is one over a class whose rows only Parse Server can choose. It is timed one call at
// a time, against paging the same rows out of Parse Server.
const (
	guardedTotal work = "Guarded total"

	// guardedSlowdown is the most that a total may take, in times the paging.
	guardedSlowdown = 1.3
	// guardedGrowth is the most that it may add to Caddy's resident memory, in bytes.
	guardedGrowth = 50e6

	guardedPageLength = 1000
)

// A total is a tool call that has to read all the caller's contracts.
type total struct {
	name     string
	tool     tool
	question question
	caddy    *contender
	// idle is Caddy's resident memory before the first call.
	idle  uint64
	times []time.Duration
}

const (
	sumPipeline = `[{"$group":{"_id":"$status","sum":{"$sum":"$value"}}},{"$sort":{"_id":1}}]`
	// The afterFind changes each fileUrl, so MongoDB has to be sent the rows.
	signedPipeline = `[{"$group":{"_id":null,"length":{"$sum":{"$strLenBytes":"$fileUrl"}}}}]`
)

// guardedTotals returns those that the settings select.
func guardedTotals(s settings) []*total {
	const class = `{"class_name":"Contract"`
	sums := guardedSums()
	all := []*total{
		{name: "count_objects", tool: tool{"count_objects", class + `}`}, question: numbers(guardedRows)},
		{
			name:     "group_by",
			tool:     tool{"group_by", class + `,"field":"status","operation":"sum","value_field":"value"}`},
			question: numbers(sums...),
		},
		{
			name:     "aggregate",
			tool:     tool{"aggregate", class + `,"pipeline":` + sumPipeline + `}`},
			question: numbers(sums...),
		},
		{
			name:     "aggregate of signed URLs",
			tool:     tool{"aggregate", class + `,"pipeline":` + signedPipeline + `}`},
			question: numbers(signedLength()),
		},
	}
	return slices.DeleteFunc(all, func(t *total) bool { return s.scale || !s.selects(guardedTotal, t.name) })
}

func numbers(values ...int) question {
	var q question
	for _, value := range values {
		q.texts = append(q.texts, strconv.Itoa(value))
	}
	return q
}

// measureGuarded returns a Markdown table.
func (l *lab) measureGuarded(ctx context.Context, s settings, totals []*total) (string, error) {
	a, err := l.loadGuarded(ctx)
	if err != nil {
		return "", err
	}
	for _, t := range totals {
		if err := l.startFor(ctx, t, a); err != nil {
			return "", fmt.Errorf("%s: %w", t.name, err)
		}
	}
	// The first paging only warms Parse Server's compiler and MongoDB's cache.
	if err := a.pageContracts(ctx); err != nil {
		return "", err
	}
	var paging []time.Duration
	for round := range s.rounds {
		progress("%s: round %d of %d", guardedTotal, round+1, s.rounds)
		took, err := timed(ctx, a.pageContracts)
		if err != nil {
			return "", err
		}
		paging = append(paging, took)
		for _, t := range totals {
			took, err := timed(ctx, t.ask)
			if err != nil {
				return "", err
			}
			t.times = append(t.times, took)
		}
	}
	table, err := guardedTable(paging, totals)
	if err != nil || s.profile == "" {
		return table, err
	}
	for _, t := range totals {
		if err := t.caddy.profile(ctx, s.profile, string(guardedTotal)+" "+t.name, t.ask); err != nil {
			return "", err
		}
	}
	return table, nil
}

// startFor gives a total a Caddy of its own, so that the peak memory is that total's.
func (l *lab) startFor(ctx context.Context, t *total, a *app) error {
	t.caddy = &contender{name: t.name, app: a}
	route := "master_key " + a.parse.MasterKey + "\nmongo_uri " + a.parse.DatabaseURI
	if err := l.serve(ctx, t.caddy, route, map[work]tool{guardedTotal: t.tool}); err != nil {
		return err
	}
	var err error
	t.idle, _, err = t.caddy.memory()
	return err
}

func (t *total) ask(ctx context.Context) error {
	var reply bytes.Buffer
	err := t.caddy.calls[guardedTotal](ctx, 0, "", &reply)
	if err == nil {
		err = t.question.check(reply.Bytes())
	}
	if err != nil {
		return fmt.Errorf("%s, %s: %w", t.name, guardedTotal, err)
	}
	return nil
}

func timed(ctx context.Context, task func(context.Context) error) (time.Duration, error) {
	started := time.Now()
	err := task(ctx)
	return time.Since(started), err
}

type afterID struct {
	ObjectID struct {
		Above string `json:"$gt"`
	} `json:"objectId"`
}

// pageContracts reads the caller's contracts in the quickest plain way: each page starts after the
// last id of the one before, and nothing is decoded but the ids.
func (a *app) pageContracts(ctx context.Context) error {
	header := http.Header{"X-Parse-Application-Id": {a.parse.AppID}, "X-Parse-Session-Token": {a.tokens[0]}}
	var cursor afterID
	var reply bytes.Buffer
	for read := 0; read <= guardedRows; {
		where, err := json.Marshal(cursor)
		if err != nil {
			return err
		}
		query := url.Values{"order": {"objectId"}, "limit": {strconv.Itoa(guardedPageLength)}, "where": {string(where)}}
		reply.Reset()
		_, err = send(ctx, http.MethodGet, a.parse.URL+"/classes/Contract?"+query.Encode(), header, "", &reply)
		if err != nil {
			return err
		}
		ids := gjson.GetBytes(reply.Bytes(), "results.#.objectId").Array()
		read += len(ids)
		if len(ids) < guardedPageLength {
			if read == guardedRows {
				return nil
			}
			break
		}
		cursor.ObjectID.Above = ids[len(ids)-1].String()
	}
	return fmt.Errorf("paging did not give %d contracts", guardedRows)
}

func guardedTable(paging []time.Duration, totals []*total) (string, error) {
	var text markdown
	text.table(string(guardedTotal), "Seconds", "Times the paging (range)", "Target",
		"Caddy idle MB", "Peak MB", "Growth MB", "Target")
	text.row("Paging Parse REST | %.2f |%s", median(paging).Seconds(), strings.Repeat(" |", 5))
	for _, t := range totals {
		ratios := make([]float64, len(paging))
		for round := range ratios {
			ratios[round] = t.times[round].Seconds() / paging[round].Seconds()
		}
		_, peak, err := t.caddy.memory()
		if err != nil {
			return "", err
		}
		ratio, growth := median(ratios), float64(peak)-float64(t.idle)
		text.row("%s | %.2f | %.2f (%.2f–%.2f) | %.2f, %s | %.0f | %.0f | %.0f | %.0f, %s",
			t.name, median(t.times).Seconds(), ratio, slices.Min(ratios), slices.Max(ratios),
			guardedSlowdown, verdict(ratio <= guardedSlowdown),
			float64(t.idle)/1e6, float64(peak)/1e6, growth/1e6, guardedGrowth/1e6, verdict(growth < guardedGrowth))
	}
	return text.String(), nil
}
