package oauth

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/preview"
	"github.com/parse-mcp/caddy-parse-mcp/internal/store"
)

const (
	// Questions that await an answer are counted in the store, so these hold for all nodes together.
	maxOwnQuestions = 16
	maxQuestions    = 1000
	questionPool    = "oauth:v1:questions"

	// So many questions a day are remembered for that day, so that their links can say how they ended.
	maxOwnRemembered = 200
	maxRemembered    = 20_000
	rememberedPool   = "oauth:v1:remembered"
	questionMemory   = 24 * time.Hour
)

// A stage is how far a question has come. An earlier release takes any that it does not know for a no.
type stage string

const (
	pending stage = ""
	// The user has answered, and the call has yet to be repeated.
	approved stage = "approve"
	declined stage = "deny"
	// The call has had the answer.
	used    stage = "used"
	refused stage = "refused"
	// outdated means that the data changed, and withdrawn that the user said yes in their client.
	outdated  stage = "outdated"
	withdrawn stage = "withdrawn"
	// These two are never stored: nobody answered in time, or the call did not come back for a yes.
	expired stage = "expired"
	lapsed  stage = "lapsed"
)

// A question is a change that awaits its user, or what became of it.
type question struct {
	User string `json:"user"`
	// Slots count it while it is pending. Their ID tells this asking from others of the same call.
	Slots   reservation   `json:"asking"`
	Timeout time.Duration `json:"timeout"`
	Stage   stage         `json:"outcome,omitempty"`
	// Message and Preview are the change in the first format, which has none of the fields below.
	Message string `json:"message,omitempty"`
	Preview string `json:"preview,omitempty"`

	// Deadline is for the answer, and then for the repeated call. The record lasts until Forget.
	Deadline time.Time       `json:"deadline,omitzero"`
	Forget   time.Time       `json:"forget,omitzero"`
	Title    string          `json:"title,omitempty"`
	Client   string          `json:"client,omitempty"`
	Target   *preview.Target `json:"target,omitempty"`
	// Blocks is how many of them the preview takes.
	Blocks int `json:"blocks,omitempty"`
	// Epoch is the store's when the user said yes.
	Epoch string `json:"epoch,omitempty"`

	// id names it, and record is what the store had: nil if there is no such question.
	id     string
	record []byte
}

func questionKey(id string) string { return "oauth:v1:question:" + id }

// loadQuestion gives the Stage as of now. A question that is unknown has expired.
func (s *Server) loadQuestion(ctx context.Context, id string) (*question, error) {
	record, found, err := s.state.Store.Get(ctx, questionKey(id))
	if err != nil {
		return nil, err
	}
	if !found {
		return &question{id: id, Stage: expired}, nil
	}
	q := &question{id: id, record: record}
	if !s.sealer.open(asQuestion, string(record), q) {
		return nil, errors.New("a pending approval is damaged")
	}
	if q.Deadline.IsZero() { // the first format, which the store forgets in time
		q.Deadline = s.now().Add(q.Timeout)
		return q, nil
	}
	if s.now().Before(q.Deadline) {
		return q, nil
	}
	switch q.Stage {
	case pending:
		q.Stage = expired
	case approved:
		q.Stage = lapsed
	case declined:
		q.Stage = refused
	}
	return q, nil
}

func (q *question) isAnswered() bool { return q.Stage == approved || q.Stage == declined }

// advance moves a question on, unless another request has done so since it was loaded.
func (s *Server) advance(ctx context.Context, q *question, to stage) (bool, error) {
	next := *q
	next.Stage = to
	next.Message, next.Preview, next.Title = "", "", ""
	if next.isAnswered() {
		next.Deadline = s.now().Add(q.Timeout)
	}
	if to == approved {
		epoch, err := s.state.Store.Epoch(ctx)
		if err != nil {
			return false, err
		}
		next.Epoch = epoch
	}
	ttl := max(q.Forget.Sub(s.now()), next.Deadline.Sub(s.now()), time.Second)
	next.record = []byte(s.sealer.seal(asQuestion, next))
	swapped, err := s.state.Store.Swap(ctx, questionKey(q.id), q.record, next.record, ttl)
	if err != nil || !swapped {
		return false, err
	}
	if q.Stage == pending {
		s.free(ctx, q)
	}
	*q = next
	return true, nil
}

// free gives back what a pending question holds.
func (s *Server) free(ctx context.Context, q *question) {
	s.release(ctx, q.Slots)
	s.dropPreview(ctx, q)
}

var errTooManyQuestions = errors.New("too many approvals are pending")

// addQuestion puts a new question in the place of one that is over. If an equal call was first, its
// question stands, and has the same link.
func (s *Server) addQuestion(ctx context.Context, over *question, userID string, asked preview.Question) error {
	owner := s.sealer.name("user", userID)
	quota := store.Quota{Pool: questionPool, Limit: maxQuestions, Owner: owner, OwnerLimit: maxOwnQuestions}
	q := &question{
		User:     userID,
		Slots:    reservation{ID: rand.Text(), Pools: quota.PoolNames()},
		Timeout:  asked.Timeout,
		Deadline: s.now().Add(asked.Timeout),
		Title:    asked.Preview.Title,
		Client:   asked.Preview.Client,
		Target:   asked.Target,
	}
	held, err := quota.Hold(ctx, s.state.Store, q.Slots.ID, asked.Timeout)
	if err != nil {
		return err
	}
	if !held {
		return errTooManyQuestions
	}
	added, err := s.storeQuestion(ctx, over, q, asked)
	if !added {
		s.free(ctx, q)
	}
	return err
}

func (s *Server) storeQuestion(ctx context.Context, over, q *question, asked preview.Question) (bool, error) {
	if err := s.storePreview(ctx, q, asked); err != nil {
		return false, err
	}
	owner := s.sealer.name("user", q.User)
	quota := store.Quota{Pool: rememberedPool, Limit: maxRemembered, Owner: owner, OwnerLimit: maxOwnRemembered}
	wait, err := quota.Spend(ctx, s.state.Store, questionMemory)
	if err != nil {
		return false, err
	}
	ttl := q.Timeout
	if wait == 0 {
		ttl += questionMemory
	}
	q.Forget = s.now().Add(ttl)
	return s.state.Store.Swap(ctx, questionKey(over.id), over.record, []byte(s.sealer.seal(asQuestion, q)), ttl)
}
