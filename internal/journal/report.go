package journal

import "time"

// maxUnknownNamed is two batches, since the caller must look at each such row.
const maxUnknownNamed = 100

// Status is how far a Change has come.
type Status string

// The statuses.
const (
	Done        Status = "done"
	Running     Status = "running"
	Interrupted Status = "interrupted"
)

// Counts says what became of the rows. Once the status is [Done], the last four add up to Matched.
type Counts struct {
	Status  Status `json:"status"`
	Matched int    `json:"matched"`
	Changed int    `json:"changed"`
	Skipped int    `json:"skipped"`
	Failed  int    `json:"failed"`
	Unknown int    `json:"unknown"`
}

// Report is the result of a tool that changes many rows, and of an undo.
type Report struct {
	// ChangeID is empty if there was nothing to change.
	ChangeID string `json:"change_id,omitempty"`
	Counts
	// Partly counts those of Changed that an undo has restored only some fields of.
	Partly      int      `json:"partly_restored,omitempty"`
	CreatedIDs  []string `json:"created_ids,omitempty"`
	PartlyRows  []Note   `json:"partly_restored_rows,omitempty"`
	SkippedRows []Note   `json:"skipped_rows,omitempty"`
	FailedRows  []Note   `json:"failed_rows,omitempty"`
	UnknownRows []Row    `json:"unknown_rows,omitempty"`
	Note        string   `json:"note,omitempty"`
	Replayed    bool     `json:"replayed,omitempty"`
}

// Listing is the result of list_changes.
type Listing struct {
	Changes []Summary `json:"changes"`
}

// Summary is one Change of a Listing. It holds nothing of any row.
type Summary struct {
	ChangeID string    `json:"change_id"`
	At       time.Time `json:"at"`
	Client   string    `json:"client,omitempty"`
	Action   Kind      `json:"action"`
	Class    string    `json:"class_name"`
	Counts
	// Undoes is the change that an undo took back.
	Undoes  string `json:"undoes,omitempty"`
	Undone  bool   `json:"undone,omitempty"`
	CanUndo bool   `json:"can_undo"`
	// WhyNot is a sentence that says why CanUndo is false.
	WhyNot string `json:"why_not,omitempty"`
}

// Counts returns the Change's.
func (c *Change) Counts() Counts {
	status := Interrupted
	switch {
	case c.IsDone():
		status = Done
	case c.IsHeld:
		status = Running
	}
	return Counts{
		Status:  status,
		Matched: c.Matched,
		Changed: c.Changed,
		Skipped: c.Skipped.Count,
		Failed:  c.Failed.Count,
		Unknown: c.Unknown,
	}
}

// Report returns the counts, and if namesRows is set the first ids and reasons.
func (c *Change) Report(namesRows bool) Report {
	report := Report{ChangeID: c.ID, Counts: c.Counts(), Partly: c.Partly.Count}
	if !namesRows {
		return report
	}
	report.CreatedIDs = c.CreatedIDs
	report.PartlyRows = c.Partly.Notes
	report.SkippedRows = c.Skipped.Notes
	report.FailedRows = c.Failed.Notes
	for _, entry := range c.Doubts[:min(len(c.Doubts), maxUnknownNamed)] {
		report.UnknownRows = append(report.UnknownRows, entry.Row)
	}
	return report
}

// Summary returns the Change as it is listed, all but whether it can be undone.
func (c *Change) Summary() Summary {
	return Summary{
		ChangeID: c.ID,
		At:       c.Started.UTC().Truncate(time.Second),
		Client:   c.Client,
		Action:   c.Kind,
		Class:    c.Class,
		Counts:   c.Counts(),
		Undoes:   c.Source,
		Undone:   c.IsUndone,
	}
}
