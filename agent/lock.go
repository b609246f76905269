package agent

import (
	"context"
	"sync"
)

// A lockKey names either a row or an owner of one Parse app.
type lockKey struct {
	server, appID string
	class, id     string
	owner         string
}

// locks has a channel for each lockKey that is held, which is closed when that ends. It is the process's,
// so that it outlasts a reload.
var locks sync.Map

func (app *App) lockRow(ctx context.Context, class, id string) (unlock func(), err error) {
	return lock(ctx, lockKey{server: app.config.ServerURL, appID: app.config.AppID, class: class, id: id})
}

func (app *App) lockOwner(ctx context.Context, owner string) (unlock func(), err error) {
	return lock(ctx, lockKey{server: app.config.ServerURL, appID: app.config.AppID, owner: owner})
}

func lock(ctx context.Context, key lockKey) (unlock func(), err error) {
	done := make(chan struct{})
	for {
		other, isHeld := locks.LoadOrStore(key, done)
		if !isHeld {
			return func() {
				locks.Delete(key)
				close(done)
			}, nil
		}
		otherDone, _ := other.(chan struct{})
		select {
		case <-otherDone:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
