package commands

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/security"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// These tests are of what the commands say when they have seen only a part of the app.

func TestCheckOfAFunctionThatReturnsRowsNeedsNoSchema(t *testing.T) {
	l := sharedLibrary(t)
	reviews := function("reviews", "calls whoami", "permission readonly", "returns Review")
	on(t, handler(l.URL, l.AppID, reviews), "check").want(t, 0, "were not checked")
	nowhere := fmt.Sprintf("http://127.0.0.1:%d/parse", harness.Port(t))
	on(t, handler(nowhere, l.AppID, "master_key "+l.MasterKey, reviews), "check").want(t, 1, "cannot be reached")
}

func TestCheckVouchesOnlyForWhatItHasRead(t *testing.T) {
	app := harness.NewApp(t, stack.ParseOptions{})
	check := func(body string) outcome { return on(t, harness.Handler(app, body), "check") }
	updatable := stack.ReadOnly("*")
	updatable.Update = stack.Allow("*")
	app.CreateClass(t, stack.Class{Name: "Seat", CLP: updatable, Fields: stack.Fields{
		"holder": stack.PointerTo("_User"), "firm": stack.String, "floor": stack.String,
	}})
	check("mongo_uri "+app.DatabaseURI+"\n"+members()).want(t, 0, "no row could be compared").
		lacks(t, "mongo_uri is the same app")
	check(members("tenant_from Seat holder firm", "tenant_from Seat holder floor")).
		want(t, 0, "guards holder and firm", "guards holder and floor")

	db := database(t, app.DatabaseURI)
	insertClosed := func(class string, from, to int) {
		var rows []bson.M
		for i := from; i < to; i++ {
			name := fmt.Sprint("org_", i)
			rows = append(rows, bson.M{"_id": name, "name": name, "_rperm": bson.A{}, "_wperm": bson.A{}})
		}
		_, err := db.Collection(class).InsertMany(t.Context(), rows)
		harness.Check(t, err)
	}
	insertClosed("Seat", 0, 99)
	check(members("tenant_from Seat holder firm")).want(t, 0, "tenant_from is safe")
	insertClosed("Seat", 99, 101)
	check(members("tenant_from Seat holder firm")).want(t, 0, "only those of 100 rows were read").lacks(t, "is safe")

	harness.Check(t, app.Master().UpdateClass(t.Context(), stack.Class{Name: "_Role", CLP: updatable}))
	insertClosed("_Role", 0, 1)
	check(members("tenant_from_role org_")).want(t, 0, "tenant_from_role is safe")
	insertClosed("_Role", 1, security.MaxRoles+1)
	check(members("tenant_from_role org_")).want(t, 0, "only those of 10000 were read").lacks(t, "is safe")
}

func TestAnInterruptedDescriptionIsNotPrinted(t *testing.T) {
	l := sharedLibrary(t)
	asked := make(chan struct{})
	signalAsked := sync.OnceFunc(func() { close(asked) })
	stalled := l.Behind(t, func(r *http.Request) bool {
		whole, err := httputil.DumpRequest(r, true)
		if err != nil || !bytes.Contains(whole, []byte("Book")) {
			return true
		}
		signalAsked()
		<-r.Context().Done()
		return false
	})
	cmd := harness.CaddyCommand(t, []string{"PORT=1"}, "parse-mcp", "describe")
	cmd.Dir = t.TempDir()
	site := harness.Site(harness.Handler(stalled, members("classes Book")))
	harness.Check(t, os.WriteFile(filepath.Join(cmd.Dir, "Caddyfile"), []byte(site), 0o600))
	var printed bytes.Buffer
	cmd.Stdout, cmd.Stderr = &printed, &printed
	harness.Check(t, cmd.Start())
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case <-asked:
	case err := <-exited:
		t.Fatalf("it ended with %v before it asked about Book:\n%s", err, &printed)
	}
	harness.Check(t, cmd.Process.Signal(os.Interrupt))
	if err := <-exited; err == nil {
		t.Error("it ended as if it were done")
	}
	got := outcome{stdout: printed.String(), status: cmd.ProcessState.ExitCode()}
	got.want(t, 1, "the description was interrupted").lacks(t, "Rights of")
}
