package load

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
)

// download reads parts that each take some time in the database, and some more with the client.
func (d *database) download(owner string, parts int, reading, sending time.Duration) <-chan error {
	ended := make(chan error, 1)
	go func() {
		ctx, ticket := d.controller.Open(context.Background(), owner, nil)
		defer ticket.Close()
		if err := ticket.StartDownload(1); err != nil {
			ended <- err
			return
		}
		ended <- ticket.Run(ctx, direct, func(ctx context.Context, _ *Turn) error {
			for range parts {
				if err := d.work(ctx, reading); err != nil {
					return err
				}
				if err := ticket.StepAside(ctx, func() error { time.Sleep(sending); return nil }); err != nil {
					return err
				}
			}
			return nil
		})
	}()
	return ended
}

func TestDownloadsThatWaitForTheirClientsHoldNoSeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		first := d.download("ada", 2, 2*time.Second, time.Minute)
		second := d.download("bob", 2, 2*time.Second, time.Minute)
		time.Sleep(10 * time.Second)
		d.wantIdle(t)
		wantLimit(t, <-d.download("ada", 1, 0, 0), fault.LimitDownloads)
		for _, ended := range []<-chan error{first, second} {
			if err := <-ended; err != nil {
				t.Error(err)
			}
		}
		d.wantIdle(t)
	})
}

func TestLongDownloadsShareTheHeavySeatsAndAllFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDatabase()
		var downloads []<-chan error
		for _, owner := range []string{"a", "b", "c", "d", "e"} {
			downloads = append(downloads, d.download(owner, 600, 100*time.Millisecond, time.Millisecond))
		}
		time.Sleep(40 * time.Second)
		if heavy, _ := d.controller.queries.usage(); d.runningNow() > heavy {
			t.Errorf("%d downloads are reading, in %d heavy seats", d.runningNow(), heavy)
		}
		// It is stopped after two seconds in a quick seat, and then gets a heavy one at once.
		if report := <-d.query("f", direct, 5*time.Second); report.err != nil || report.took > 7500*time.Millisecond {
			t.Errorf("a slow query beside them ended after %s with %v", report.took, report.err)
		}
		for _, ended := range downloads {
			if err := <-ended; err != nil {
				t.Error(err)
			}
		}
		d.wantIdle(t)
	})
}
