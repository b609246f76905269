package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// A download is timed one at a time, against reading the same rows from a cursor of the driver's.
const (
	wholeDownload work = "Download"

	downloadRows = 1_000_000
	// One ticket in hiddenEvery is someone else's.
	hiddenEvery     = 11
	downloadTickets = downloadRows / (hiddenEvery - 1) * hiddenEvery

	// These are the targets: the wait for the first byte, the growth of Caddy's resident memory in bytes,
	// and the speed of CSV as a share of the cursor's.
	downloadStart  = 2 * time.Second
	downloadGrowth = 50e6
	downloadSpeed  = 0.5
)

var downloadSize = size{tickets: downloadTickets, users: 10, callers: 1, roles: 1, classes: 2}

// A fileFormat is the downloads in one format.
type fileFormat struct {
	name string
	// check compares a whole file with the caller's tickets.
	check func(file []byte) error
	caddy *contender
	// idle is Caddy's resident memory before the first call.
	idle          uint64
	starts, times []time.Duration
	bytes         int
}

// downloadFormats returns those that the settings select.
func downloadFormats(s settings) []*fileFormat {
	all := []*fileFormat{
		{name: "csv", check: checkCSV}, {name: "jsonl", check: checkLines}, {name: "xlsx", check: checkXLSX},
	}
	return slices.DeleteFunc(all, func(f *fileFormat) bool { return s.scale || !s.selects(wholeDownload, f.name) })
}

func downloadTicket(n int) storedTicket {
	ticket := downloadSize.storedTicket(n)
	ticket.Row.Readers = []string{userID(0)}
	if n%hiddenEvery == hiddenEvery-1 {
		ticket.Row.Readers = []string{userID(1)}
	}
	return ticket
}

// ticketInRow returns the ticket that a download has at a position.
func ticketInRow(row int) storedTicket { return downloadTicket(row + row/(hiddenEvery-1)) }

func (l *lab) loadDownload(ctx context.Context) (*app, error) {
	empty := downloadSize
	empty.tickets = 0
	a, err := l.load(ctx, "download", empty)
	if err != nil {
		return nil, err
	}
	progress("Loading %d tickets", downloadTickets)
	tickets := a.database.Collection("Ticket")
	// They serve the other works' filters, and would slow the loading.
	if err := tickets.Indexes().DropAll(ctx); err != nil {
		return nil, err
	}
	batch := make([]storedTicket, 10_000)
	for first := 0; first < downloadTickets; first += len(batch) {
		for i := range batch {
			batch[i] = downloadTicket(first + i)
		}
		if _, err := tickets.InsertMany(ctx, batch); err != nil {
			return nil, err
		}
	}
	return a, nil
}

// measureDownloads returns a Markdown table.
func (l *lab) measureDownloads(ctx context.Context, s settings, formats []*fileFormat) (string, error) {
	a, err := l.loadDownload(ctx)
	if err != nil {
		return "", err
	}
	for _, f := range formats {
		if err := l.startForFormat(ctx, f, a); err != nil {
			return "", fmt.Errorf("%s: %w", f.name, err)
		}
	}
	var decoded, raw []time.Duration
	var file bytes.Buffer
	for round := range s.rounds {
		progress("%s: round %d of %d", wholeDownload, round+1, s.rounds)
		took, err := timed(ctx, func(ctx context.Context) error { return a.readCursor(ctx, true) })
		if err != nil {
			return "", err
		}
		decoded = append(decoded, took)
		took, err = timed(ctx, func(ctx context.Context) error { return a.readCursor(ctx, false) })
		if err != nil {
			return "", err
		}
		raw = append(raw, took)
		for _, f := range formats {
			if err := f.measure(ctx, &file); err != nil {
				return "", fmt.Errorf("%s, %s: %w", f.name, wholeDownload, err)
			}
		}
	}
	table, err := downloadTable(decoded, raw, formats)
	if err != nil || s.profile == "" {
		return table, err
	}
	for _, f := range formats {
		again := func(ctx context.Context) error { return f.measure(ctx, &file) }
		if err := f.caddy.profile(ctx, s.profile, string(wholeDownload)+" "+f.name, again); err != nil {
			return "", err
		}
	}
	return table, nil
}

// startForFormat gives a format a Caddy of its own, so that the peak memory is that format's.
func (l *lab) startForFormat(ctx context.Context, f *fileFormat, a *app) error {
	f.caddy = &contender{name: f.name, app: a}
	route := "master_key " + a.parse.MasterKey + "\nmongo_uri " + a.parse.DatabaseURI
	export := tool{"export_data", `{"class_name":"Ticket","download":true,"format":"` + f.name + `"}`}
	if err := l.serve(ctx, f.caddy, route, map[work]tool{wholeDownload: export}); err != nil {
		return err
	}
	var err error
	f.idle, _, err = f.caddy.memory()
	return err
}

// readCursor reads the caller's tickets, and decodes each or else only counts it.
func (a *app) readCursor(ctx context.Context, decodes bool) error {
	acl := bson.M{"$in": bson.A{nil, "*", userID(0), "role:" + teamRole(0), "role:" + staffRole}}
	cursor, err := a.database.Collection("Ticket").Find(ctx, bson.M{"_rperm": acl},
		options.Find().SetSort(bson.M{"_id": 1}))
	if err != nil {
		return err
	}
	read := 0
	for ; cursor.Next(ctx); read++ {
		if !decodes {
			continue
		}
		var ticket bson.M
		if err := cursor.Decode(&ticket); err != nil {
			return err
		}
	}
	return errors.Join(cursor.Err(), cursor.Close(ctx), checkRowCount(read))
}

// measure times one download into the buffer, and then checks it.
func (f *fileFormat) measure(ctx context.Context, file *bytes.Buffer) error {
	var reply bytes.Buffer
	if err := f.caddy.calls[wholeDownload](ctx, 0, "", &reply); err != nil {
		return err
	}
	link := gjson.GetBytes(reply.Bytes(), "result.structuredContent.url").Str
	if link == "" {
		return fmt.Errorf("no link: %.500s", reply.Bytes())
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+f.caddy.app.tokens[0])
	// To grow the buffer during the download would take time from it.
	const mostRowBytes = 600
	file.Reset()
	file.Grow(downloadRows * mostRowBytes)
	began := time.Now()
	response, err := httpClient.Transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	f.starts = append(f.starts, time.Since(began))
	if _, err := file.ReadFrom(response.Body); err != nil {
		return err
	}
	f.times = append(f.times, time.Since(began))
	f.bytes = file.Len()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("HTTP %d: %.500s", response.StatusCode, file)
	}
	return f.check(file.Bytes())
}

func downloadTable(decoded, raw []time.Duration, formats []*fileFormat) (string, error) {
	var text markdown
	text.table(string(wholeDownload), "Seconds", "Speed against the cursor", "Against the undecoded one",
		"File MB", "Slowest start, s", "Caddy idle MB", "Growth MB", "Targets")
	text.row("Driver cursor | %.1f | | | | | | |", median(decoded).Seconds())
	text.row("The same, undecoded | %.1f | | | | | | |", median(raw).Seconds())
	for _, f := range formats {
		_, peak, err := f.caddy.memory()
		if err != nil {
			return "", err
		}
		seconds := median(f.times).Seconds()
		speed := median(decoded).Seconds() / seconds
		start, growth := slices.Max(f.starts), float64(peak)-float64(f.idle)
		isMet := start <= downloadStart && growth < downloadGrowth && (f.name != "csv" || speed >= downloadSpeed)
		text.row("%s | %.1f | %.2f | %.2f | %.0f | %.2f | %.0f | %.0f | %s", f.name, seconds, speed,
			median(raw).Seconds()/seconds, float64(f.bytes)/1e6, start.Seconds(), float64(f.idle)/1e6, growth/1e6,
			verdict(isMet))
	}
	return text.String(), nil
}
