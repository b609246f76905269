package tools

import "encoding/json"

// stage is one stage of a pipeline that a tool writes itself, in API names. Set one field.
type stage struct {
	Match   any             `json:"$match,omitempty"`
	Project expression      `json:"$project,omitempty"`
	Unwind  string          `json:"$unwind,omitempty"`
	Group   *groupStage     `json:"$group,omitempty"`
	Bucket  *bucketStage    `json:"$bucket,omitempty"`
	Sort    *sortStage      `json:"$sort,omitempty"`
	Limit   int             `json:"$limit,omitempty"`
	Count   string          `json:"$count,omitempty"`
	Facet   json.RawMessage `json:"$facet,omitempty"`
}

type groupStage struct {
	ID    any        `json:"_id"`
	Value expression `json:"value,omitempty"`
	Count expression `json:"count,omitempty"`
}

type bucketStage struct {
	GroupBy    string            `json:"groupBy"`
	Boundaries []json.RawMessage `json:"boundaries"`
	Default    string            `json:"default"`
}

// sortStage sorts by Value or Count, if one is set, and then by ID. Each is 1 or -1.
type sortStage struct {
	Value int `json:"value,omitempty"`
	Count int `json:"count,omitempty"`
	ID    int `json:"_id"`
}

// expression is an operator with its operand, or a field with its expression.
type expression map[string]any
