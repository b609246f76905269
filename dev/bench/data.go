package main

import (
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Every value follows from a row's number, so the right answers need no server.

type size struct{ tickets, users, callers, roles, classes int }

var usualSize = size{tickets: 100_000, users: 2000, callers: 1000, roles: 100, classes: 20}

func (s size) times(n int) size {
	return size{s.tickets * n, s.users * n, s.callers, s.roles * n, s.classes * n}
}

const (
	fewCallers  = 10
	queueLength = 500
	projects    = 100
	staffRole   = "staff"
)

// In alphabetical order, as groups come.
var statuses = []string{"closed", "open", "pending", "solved"}

var epoch = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

func (s size) queues() int { return s.tickets / queueLength }

// A queue's tickets are spread over the collection, as they would be if they came in over time.
func (s size) ticketAt(queue, place int) int { return place*s.queues() + queue }

// readable holds for three tickets in ten.
func (s size) readable(ticket int) bool { return ticket/s.queues()%10 < 3 }

func ticketID(n int) string    { return fmt.Sprintf("t%09d", n) }
func userID(n int) string      { return fmt.Sprintf("u%09d", n) }
func projectID(n int) string   { return fmt.Sprintf("p%09d", n) }
func queueName(n int) string   { return fmt.Sprintf("queue-%d", n) }
func teamRole(n int) string    { return fmt.Sprintf("team_%d", n) }
func subject(n int) string     { return fmt.Sprintf("%s%07d", rowMark, n) }
func projectName(n int) string { return fmt.Sprintf("Project %03d", n) }
func status(ticket int) string { return statuses[ticket%7%len(statuses)] }
func projectOf(ticket int) int { return ticket % 97 }

type storedRow struct {
	ID        string    `bson:"_id"`
	Readers   []string  `bson:"_rperm"`
	Writers   []string  `bson:"_wperm"`
	CreatedAt time.Time `bson:"_created_at"`
	UpdatedAt time.Time `bson:"_updated_at"`
}

func newRow(id string, n int, readers ...string) storedRow {
	at := epoch.Add(time.Duration(n) * time.Second)
	return storedRow{id, readers, []string{}, at, at}
}

type storedTicket struct {
	Row      storedRow `bson:",inline"`
	Subject  string    `bson:"subject"`
	Body     string    `bson:"body"`
	Status   string    `bson:"status"`
	Queue    string    `bson:"queue"`
	Priority int32     `bson:"priority"`
	Hours    float64   `bson:"hours"`
	Urgent   bool      `bson:"urgent"`
	DueAt    time.Time `bson:"dueAt"`
	Tags     []string  `bson:"tags"`
	Project  string    `bson:"_p_project"`
}

func (s size) ticket(n int) any { return s.storedTicket(n) }

func (s size) storedTicket(n int) storedTicket {
	readers := []string{userID(s.callers + n%(s.users-s.callers)), "role:auditors"}
	if s.readable(n) {
		readers[1] = []string{"*", "role:" + staffRole, "role:" + staffRole}[n%3]
	}
	return storedTicket{
		Row:     newRow(ticketID(n), n, readers...),
		Subject: subject(n),
		Status:  status(n),
		Queue:   queueName(n % s.queues()),
		Body: `The export stops at "step 3" whenever the report holds more than a month of orders, ` +
			`and nothing is logged.`,
		Priority: int32(n % 5), Hours: float64(n%40) / 4, Urgent: n%9 == 0, DueAt: epoch.AddDate(0, 0, n%365),
		Tags: []string{"export", "reports"}, Project: "Project$" + projectID(projectOf(n)),
	}
}

type storedNamed struct {
	Row      storedRow `bson:",inline"`
	Name     string    `bson:"name,omitempty"`
	Username string    `bson:"username,omitempty"`
}

func project(n int) any {
	return storedNamed{Row: newRow(projectID(n), n, "role:"+staffRole), Name: projectName(n)}
}

func user(n int) any { return storedNamed{Row: newRow(userID(n), n, userID(n)), Username: userID(n)} }

func (s size) team(n int) any {
	return storedNamed{Row: newRow(teamRole(n), n, "*"), Name: teamRole(n)}
}

func link(owner, member string) any {
	return bson.D{{Key: "owningId", Value: owner}, {Key: "relatedId", Value: member}}
}
