package agent

import (
	"slices"
	"testing"
)

func TestAPlanGivesItsStagesAndNoValues(t *testing.T) {
	const reply = `{"queryPlanner": {"parsedQuery": {"org": "a"}, "winningPlan": {"stage": "OR", "inputStages": [
		{"stage": "IXSCAN", "keyPattern": {"stage":"hashed"}, "indexName": "by_stage", "indexBounds": {}},
		{"stage": "IXSCAN", "keyPattern": {"salary": 1}, "indexName": "salary_1", "direction": "forward"}
	]}, "rejectedPlans": [{"stage": "COLLSCAN"}]}}`
	plan := readPlan([]byte(reply), func(column string) bool { return column == "stage" })

	// The index on a column named stage is not a stage.
	if got, want := plan.stages(), []string{"OR", "IXSCAN", "IXSCAN"}; !slices.Equal(got, want) {
		t.Errorf("the stages are %v, want %v", got, want)
	}
	const want = `{"queryPlanner":{"winningPlan":{"stage":"OR","inputStages":[` +
		`{"stage":"IXSCAN","keyPattern":{"stage":"hashed"},"indexName":"by_stage"},` +
		`{"stage":"IXSCAN","direction":"forward"}]}}}`
	if got := plan.encode(); got != want {
		t.Errorf("the plan is %s, want %s", got, want)
	}
}
