package index

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/search/follow"
)

const (
	// A full index spends at most one part in restFactor of its time on choosing rows.
	restFactor = 20
	maxRest    = time.Minute
	// maxRounds bounds the tries of one Balance. A row's cost is known only once it is in.
	maxRounds = 4
)

// Balance implements [follow.Bounded]. While rows are left out, it lets in those that there is room
// for, and makes the owners who take the most give way to the others.
func (t *table) Balance(ctx context.Context, class follow.Class) error {
	if !t.isCrowded() {
		t.setFull(false)
		return nil
	}
	started := time.Now()
	if started.Before(t.restUntil) {
		return nil
	}
	if err := class.Sweep(ctx); err != nil {
		return err
	}
	for round := 0; round < maxRounds && t.changed; round++ {
		evicted, wanted := t.choose()
		before := len(t.slots)
		if err := class.Reread(ctx, wanted); err != nil {
			return err
		}
		// Only a round that filled free room is repeated, so that no two rows take turns for ever.
		t.changed = evicted == 0 && len(t.slots) > before
	}
	if err := t.findUnlisted(ctx, class); err != nil {
		return err
	}
	t.setFull(t.isCrowded())
	t.restUntil = time.Now().Add(min(restFactor*time.Since(started), maxRest))
	return nil
}

func (t *table) isCrowded() bool {
	return len(t.leftOut) > 0 || t.unlisted.any() || t.ledger.exceeds(t.limits)
}

func (t *table) setFull(isFull bool) {
	if isFull == t.isFull {
		return
	}
	if isFull {
		t.logger().Warn("a search index is full, and leaves out rows of the owners who take the most: "+
			"set or raise max_rows, or use Atlas",
			"class", t.source.Class, "rows", t.ledger.rows, "bytes", t.ledger.bytes, "left_out", len(t.leftOut))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.isFull = isFull
}

// findUnlisted reads the class again once there is room to list the rows that were left out.
func (t *table) findUnlisted(ctx context.Context, class follow.Class) error {
	if !t.unlisted.any() || t.leftOutBytes > maxLeftOutBytes/2 {
		return nil
	}
	t.unlisted.hasGrown = false
	if err := class.Reload(ctx); err != nil {
		return err
	}
	if !t.unlisted.hasGrown {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.unlisted.reset(&t.audiences)
	}
	return nil
}

// A claim is a row's wish for room, whether or not it has it.
type claim struct {
	id string
	account
	isIn bool
	// isSenior is whether it is among the oldest rows, which give way to none.
	isSenior bool
	// level is how much of the index its owner has, with this row and those that come before it.
	level float64
}

// choose takes out the rows that must give way, and returns the ids of those that may come in.
func (t *table) choose() (evicted int, wanted []string) {
	t.recount()
	claims := t.claims()
	t.markSeniors(claims)
	t.sortFairly(claims)
	var chosen ledger
	var refused []claim
	for _, c := range claims {
		if !chosen.fits(c.charge, t.limits) {
			refused = append(refused, c)
			continue
		}
		chosen.add(c.charge)
		if !c.isIn {
			wanted = append(wanted, c.id)
		}
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range slices.Backward(refused) {
		// The last in line make room on the list, so that a newcomer is not forgotten.
		isListFull := t.leftOutBytes > maxLeftOutBytes*9/10
		switch {
		case c.isIn:
			t.audiences.stay(c.audience)
			t.remove(c.id)
			t.leaveOut(c.id, c.account)
			evicted++
		case isListFull:
			t.unlisted.add(c.audience, &t.audiences)
			t.remove(c.id)
		}
	}
	t.tidy()
	return evicted, wanted
}

func (t *table) claims() []claim {
	claims := make([]claim, 0, len(t.slots)+len(t.leftOut))
	for id, slot := range t.slots {
		claims = append(claims, claim{id: id, account: t.accounts[slot], isIn: true})
	}
	for id, a := range t.leftOut {
		claims = append(claims, claim{id: id, account: a})
	}
	return claims
}

// markSeniors gives half of the room by age. A writer can name any number of owners and tenants, each
// with a share, but cannot make a row older.
func (t *table) markSeniors(claims []claim) {
	slices.SortFunc(claims, func(a, b claim) int { return cmp.Compare(a.age, b.age) })
	half := limits{rows: t.limits.rows / 2, bytes: t.limits.bytes / 2, excess: t.limits.excess / 2}
	var seniors ledger
	for i, c := range claims {
		if seniors.fits(c.charge, half) {
			seniors.add(c.charge)
			claims[i].isSenior = true
		}
	}
}

// sortFairly puts the seniors first, which count towards their owners' shares. It orders the rest so
// that every start of the list is shared evenly among tenants, and within each among owners. An owner's
// own rows come ordinary ones first, and then oldest first.
func (t *table) sortFairly(claims []claim) {
	slices.SortFunc(claims, func(a, b claim) int { return cmp.Or(a.excess-b.excess, cmp.Compare(a.age, b.age)) })
	byLevel := func(a, b claim) int { return cmp.Or(cmp.Compare(a.level, b.level), cmp.Compare(a.age, b.age)) }

	owners := map[owner]float64{}
	for i, c := range claims {
		for o := range t.audiences.list[c.audience].owners() {
			owners[o] += t.limits.shareOf(c.charge)
			claims[i].level = max(claims[i].level, owners[o])
		}
	}
	slices.SortFunc(claims, byLevel)

	tenants := map[string]float64{}
	for i, c := range claims {
		tenant := t.audiences.list[c.audience].tenant()
		tenants[tenant] += t.limits.shareOf(c.charge)
		claims[i].level = tenants[tenant]
		if c.isSenior {
			claims[i].level = 0
		}
	}
	slices.SortFunc(claims, byLevel)
}
