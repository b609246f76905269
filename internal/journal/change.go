package journal

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/compactjson"
)

const (
	// maxNotes is how many rows of each fate are named.
	maxNotes = 20
	// maxCreatedIDs is more, since nothing else tells a caller the ids of new rows.
	maxCreatedIDs = 100
	// maxDoubtBytes bounds the entries that are kept in order to learn an unknown outcome later.
	maxDoubtBytes = 512 << 10
	// entryBytes is what an Entry, or a Field, takes beside its values.
	entryBytes = 64
)

// Kind is what a Change does to its rows.
type Kind string

// The kinds.
const (
	Create Kind = "create"
	Update Kind = "update"
	Delete Kind = "delete"
	Undo   Kind = "undo"
)

// A Change is the record of one call's work on rows. Each row is in one place at any time:
//
//	at or after Next in the Plan   it has not been sent
//	in Pending                     it may have been sent, and whoever holds the Change awaits the answer
//	in Unknown                     it may have been sent, and no answer came; it is never sent again
//	in Changed, Skipped or Failed  its fate is known
//
// A row is saved as Pending before it is sent. Whoever takes a Change over moves those to Unknown.
type Change struct {
	ID      string    `json:"id"`
	Kind    Kind      `json:"kind"`
	Tool    string    `json:"tool"`
	Class   string    `json:"class"`
	Client  string    `json:"client,omitempty"`
	Started time.Time `json:"started"`
	// Reach identifies the rights under which the caller was told the ids and reasons.
	Reach string `json:"reach,omitempty"`
	// Tenants are those of a caller who is no user. One token can serve many, and each sees only its own.
	Tenants []string `json:"tenants,omitempty"`
	// Source is the Change that an Undo takes back.
	Source string `json:"source,omitempty"`

	// UndoUntil is zero if no entries are kept.
	UndoUntil time.Time `json:"undo_until,omitzero"`
	// IsUndone is set once an undo has begun. The Change then sends nothing more.
	IsUndone bool `json:"is_undone,omitempty"`
	// HasHidden marks an Undo of some field whose fate the caller is not told.
	HasHidden bool `json:"has_hidden,omitempty"`

	Matched int     `json:"matched"`
	Next    int     `json:"next"`
	Pending []Entry `json:"pending,omitempty"`

	Changed    int      `json:"changed"`
	CreatedIDs []string `json:"created_ids,omitempty"`
	// Partly counts those of Changed that an Undo has restored only some fields of.
	Partly  Tally `json:"partly,omitzero"`
	Skipped Tally `json:"skipped,omitzero"`
	Failed  Tally `json:"failed,omitzero"`
	Unknown int   `json:"unknown,omitempty"`
	// Doubts are those of Unknown that there is room for.
	Doubts []Entry `json:"doubts,omitempty"`
	// Obstacle is why the work last stopped short.
	Obstacle string `json:"obstacle,omitempty"`

	// Parts name the records that hold the entries of changed rows, and Tail holds the latest ones.
	Parts []string `json:"parts,omitempty"`
	Tail  []Entry  `json:"tail,omitempty"`
	// Credit is the bytes of quota that have been spent and not yet filled.
	Credit int `json:"credit,omitempty"`

	// IsHeld says that a call was working on it when it was read.
	IsHeld bool `json:"-"`
}

// An Entry is what one write does to one row.
type Entry struct {
	// Row lacks an id until a create is answered.
	Row
	// Version is the row's updatedAt before an update, or after a create. Saved is that after an update.
	Version string    `json:"version,omitempty"`
	Saved   string    `json:"saved,omitempty"`
	Fields  []Field   `json:"fields,omitempty"`
	SentAt  time.Time `json:"sent_at,omitzero"`
	Removes bool      `json:"removes,omitempty"`
	// LeftAlone says which fields an undo does not restore.
	LeftAlone string `json:"left_alone,omitempty"`
}

// A Field is one column of an Entry. Values are in Parse's JSON, and nil where the column is not set.
type Field struct {
	Name   string          `json:"name"`
	Before json.RawMessage `json:"before,omitempty"`
	After  json.RawMessage `json:"after,omitempty"`
	// Keys are those of an Object that the write named, if it did not set the whole.
	Keys []string `json:"keys,omitempty"`
	// Linked and Unlinked are the ids that a Relation gained and lost.
	Linked   []string `json:"linked,omitempty"`
	Unlinked []string `json:"unlinked,omitempty"`
	// IsUnread marks a Relation whose members could not be read, or a value that was too large to keep.
	IsUnread bool `json:"is_unread,omitempty"`
}

// Size estimates the bytes that entries take in a record.
func Size(entries ...Entry) int {
	size := 0
	for _, entry := range entries {
		size += entryBytes + textSize(entry.ID)
		for _, field := range entry.Fields {
			links := len(field.Linked) + len(field.Unlinked)
			size += entryBytes*(1+links) + len(field.Before) + len(field.After)
			size += textSize(field.Keys...) + textSize(field.Linked...) + textSize(field.Unlinked...)
		}
	}
	return size
}

// textSize counts escapes, since a caller may choose ids and keys that are full of them.
func textSize(texts ...string) int {
	size := 0
	for _, text := range texts {
		size += compactjson.EscapedLength(text)
	}
	return size
}

// Row names a row by its id or, before it has one, by its place among the caller's rows.
type Row struct {
	ID    string `json:"object_id,omitempty"`
	Index *int   `json:"row,omitempty"`
}

// A Note says what became of a row.
type Note struct {
	Row
	Reason string `json:"reason,omitempty"`
}

// A Tally counts rows, and names the first few.
type Tally struct {
	Count int    `json:"count"`
	Notes []Note `json:"notes"`
}

// Add counts a row.
func (t *Tally) Add(row Row, reason string) {
	t.Count++
	if len(t.Notes) < maxNotes {
		t.Notes = append(slices.Clip(t.Notes), Note{Row: row, Reason: reason})
	}
}

// IsDone reports whether every row has had its turn.
func (c *Change) IsDone() bool { return c.Next == c.Matched && len(c.Pending) == 0 }

// AddChanged counts a row that is known to have changed.
func (c *Change) AddChanged(entry Entry) {
	c.Changed++
	if entry.LeftAlone != "" {
		c.Partly.Add(entry.Row, entry.LeftAlone)
	}
	if c.Kind == Create && len(c.CreatedIDs) < maxCreatedIDs {
		c.CreatedIDs = append(c.CreatedIDs, entry.ID)
	}
	if time.Now().Before(c.UndoUntil) {
		kept := Entry{Row: Row{ID: entry.ID}, Version: entry.Version, Saved: entry.Saved, Fields: entry.Fields}
		c.Tail = append(c.Tail, kept)
	}
}

// AddUnknown counts a row that may or may not have changed.
func (c *Change) AddUnknown(entry Entry) {
	c.Unknown++
	if Size(c.Doubts...)+Size(entry) > maxDoubtBytes {
		entry.Fields = nil
	}
	if Size(c.Doubts...) < maxDoubtBytes {
		c.Doubts = append(c.Doubts, entry)
	}
}

// Confirm moves the doubts that turn out to have changed. hasChanged may add to an Entry what it learns.
func (c *Change) Confirm(hasChanged func(*Entry) bool) {
	var left []Entry
	for _, entry := range c.Doubts {
		if hasChanged(&entry) {
			c.Unknown--
			c.AddChanged(entry)
		} else {
			left = append(left, entry)
		}
	}
	c.Doubts = left
}

// GiveUpPending takes the rows under way for unknown, since their answer will not come.
func (c *Change) GiveUpPending() {
	for _, entry := range c.Pending {
		c.AddUnknown(entry)
	}
	c.Pending = nil
}

// A Plan is the rows that a change of many is bound to.
type Plan struct {
	// At is the time from which relative dates count.
	At time.Time `json:"at"`
	// Data is what an update gives each row.
	Data    json.RawMessage `json:"data,omitempty"`
	Targets []Target        `json:"targets"`
}

// A Target is one row of a Plan.
type Target struct {
	ID string `json:"id,omitempty"`
	// Data is a new row's.
	Data json.RawMessage `json:"data,omitempty"`
	// State identifies the row as it was shown. One that differs is skipped.
	State string `json:"state,omitempty"`
	// Skip says why the row was not among those shown, if it was not.
	Skip string `json:"skip,omitempty"`
	// Size is roughly the bytes of the row and of what it is sent.
	Size int `json:"size,omitempty"`
	// Part is where the source of an undo has the row's Entry.
	Part int `json:"part,omitempty"`
}

// Size estimates the bytes that the Plan takes in a record.
func (p *Plan) Size() int {
	size := len(p.Data)
	for _, target := range p.Targets {
		size += entryBytes + len(target.Data) + textSize(target.ID, target.Skip)
	}
	return size
}
