package load

import (
	"context"
	"errors"
	"slices"
	"testing"
)

// whoGaveWay returns the positions of those requests.
func whoGaveWay(requests []context.Context) []int {
	var positions []int
	for i, ctx := range requests {
		if errors.Is(context.Cause(ctx), ErrGaveWay) {
			positions = append(positions, i)
		}
	}
	return positions
}

func TestAFullRoomIsSharedOut(t *testing.T) {
	room := NewRoom[string](4)
	var admitted []context.Context
	var leaves []func()
	var refused []int
	for i, owner := range []string{"ann", "ann", "ann", "ann", "ann", "bob", "bob", "bob", "ann"} {
		ctx, leave, hasPlace := room.Enter(t.Context(), owner)
		if !hasPlace {
			refused = append(refused, i)
			continue
		}
		admitted = append(admitted, ctx)
		leaves = append(leaves, leave)
	}
	for _, leave := range leaves {
		leave()
	}
	gaveWay := whoGaveWay(admitted)
	if !slices.Equal(refused, []int{4, 7, 8}) || !slices.Equal(gaveWay, []int{2, 3}) {
		t.Errorf("%v were refused, and %v gave way", refused, gaveWay)
	}
	if room.taken != 0 || room.owners != nil {
		t.Errorf("%d places of %v are left", room.taken, room.owners)
	}
}

func TestATransferPushesOutTheOldestOfTheBusiestAddress(t *testing.T) {
	for _, newcomer := range []string{"crowded", "new"} {
		room := NewRoom[string](3)
		var transfers []context.Context
		for _, address := range []string{"other", "crowded", "crowded", newcomer} {
			ctx, leave := room.PushIn(t.Context(), address)
			t.Cleanup(leave)
			transfers = append(transfers, ctx)
		}
		gaveWay := whoGaveWay(transfers)
		if !slices.Equal(gaveWay, []int{1}) {
			t.Errorf("%v gave way to %s", gaveWay, newcomer)
		}
	}
}
