package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/contracts"
)

// guardedRows is how many contracts each of the two companies has. The even ones are the caller's.
const guardedRows = 10_000

type storedContract struct {
	ID           string    `bson:"_id"`
	CreatedAt    time.Time `bson:"_created_at"`
	UpdatedAt    time.Time `bson:"_updated_at"`
	Company      string    `bson:"_p_company"`
	Customer     string    `bson:"_p_customer"`
	Owner        string    `bson:"_p_owner"`
	Title        string    `bson:"title"`
	Status       string    `bson:"status"`
	Value        int       `bson:"value"`
	StartsAt     time.Time `bson:"startsAt"`
	Confidential bool      `bson:"confidential"`
	FileURL      string    `bson:"fileUrl"`
}

func contract(n int) storedContract {
	id, at := fmt.Sprintf("c%09d", n), epoch.Add(time.Duration(n)*time.Second)
	company := []string{contracts.North, contracts.South}[n%2]
	return storedContract{
		ID: id, CreatedAt: at, UpdatedAt: at,
		Company:  "Company$" + company,
		Customer: fmt.Sprintf("Customer$%s-customer-%02d", company, n%4),
		Owner:    "_User$" + userID(n%100),
		Title:    fmt.Sprintf("Contract %d of %s", n, company),
		Status:   status(n), Value: 1000 + n%997, StartsAt: epoch.AddDate(0, 0, n%365), Confidential: n%9 == 0,
		FileURL: "https://files.example/" + id + ".pdf",
	}
}

// guardedSums returns the value of the caller's contracts of each status.
func guardedSums() []int {
	sums := make([]int, len(statuses))
	for n := range guardedRows {
		row := contract(2 * n)
		sums[slices.Index(statuses, row.Status)] += row.Value
	}
	return sums
}

// signedLength returns the length of all the caller's URLs. Each is as long as any other.
func signedLength() int {
	return guardedRows * len(contracts.Person{}.SignedURL(contract(0).FileURL))
}

// loadGuarded starts the sample contract service with many more contracts. The caller manages north.
func (l *lab) loadGuarded(ctx context.Context) (*app, error) {
	progress("Loading %d contracts", 2*guardedRows)
	const name = "guarded"
	opts, err := contracts.ParseOptions(l.mongo.URI(name))
	if err != nil {
		return nil, err
	}
	a, err := l.startApp(ctx, name, opts)
	if err != nil {
		return nil, err
	}
	service, err := contracts.Seed(ctx, a.parse)
	if err != nil {
		return nil, err
	}
	manager := slices.IndexFunc(service.People, func(p contracts.Person) bool { return p.Manages == contracts.North })
	a.tokens = []string{service.People[manager].SessionToken}

	stored := make([]storedContract, 2*guardedRows)
	for n := range stored {
		stored[n] = contract(n)
	}
	collection := a.database.Collection("Contract")
	if _, err := collection.DeleteMany(ctx, bson.D{}); err != nil {
		return nil, err
	}
	if _, err := collection.InsertMany(ctx, stored); err != nil {
		return nil, err
	}
	return a, a.index(ctx, "Contract", `{"_p_company": 1, "_id": 1}`)
}
