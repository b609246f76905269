package cluster

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

// memoryOf returns the bytes in use, and all that were ever allocated.
func memoryOf(tb testing.TB, node *harness.Caddy) (inUse, allocated float64) {
	tb.Helper()
	profile := harness.Caller{URL: node.AdminURL + "/debug/pprof/heap?gc=1&debug=1"}.Send(tb, http.MethodGet, "").Body
	inUse = figure(tb, profile, "# HeapInuse = ") + figure(tb, profile, "# Stack = ")
	return inUse, figure(tb, profile, "# TotalAlloc = ")
}

// figure returns the number that follows a label.
func figure(tb testing.TB, report, label string) float64 {
	tb.Helper()
	match := regexp.MustCompile(label + `([\d.]+)`).FindStringSubmatch(report)
	if match == nil {
		tb.Fatalf("the report has no %q", label)
	}
	n, err := strconv.ParseFloat(match[1], 64)
	harness.Check(tb, err)
	return n
}

// startPost sends the head of a request and the start of its body, and leaves the rest to the caller.
func startPost(t *testing.T, node *harness.Caddy, token, framing, start string) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(node.URL, "http://"))
	harness.Check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn,
		"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer %s\r\n"+
			"Content-Type: application/json\r\n%s\r\n\r\n%s", token, framing, start)
	harness.Check(t, err)
	return conn
}

func TestBadRequestsCostLittleMemory(t *testing.T) {
	const mebibyte, clients = 1 << 20, 8
	c := sharedCluster(t)
	node := harness.StartCaddy(t, harness.Site(harness.Handler(c.app, users)))
	caller := c.tenants[0].at(node)
	within := func(limit float64, name string, send func()) {
		_, before := memoryOf(t, node)
		send()
		caller.Call(t, "whoami", nil).Decode(t, new(struct{}))
		if _, after := memoryOf(t, node); after-before > limit {
			t.Errorf("%s made the node allocate %.0f MiB", name, (after-before)/mebibyte)
		}
	}

	within(clients*16*mebibyte, "bodies of 64 MiB and no stated length", func() {
		var senders sync.WaitGroup
		for range clients {
			conn := startPost(t, node, caller.Token, "Transfer-Encoding: chunked", fmt.Sprintf("%x\r\n", 64*mebibyte))
			senders.Go(func() {
				for sent := 0; sent < 64; sent++ {
					if _, err := conn.Write(bytes.Repeat([]byte(" "), mebibyte)); err != nil {
						return
					}
				}
				t.Error("the node took the whole body")
			})
		}
		senders.Wait()
	})
	within(clients*16*mebibyte, "bodies a million deep", func() {
		for range clients {
			caller.Send(t, http.MethodPost, strings.Repeat("[", mebibyte)).WantStatus(t, http.StatusBadRequest)
		}
	})
	within(64*mebibyte, "200 bodies that promise 1 MiB and stop", func() {
		var conns []net.Conn
		for range 200 {
			conns = append(conns, startPost(t, node, caller.Token, "Content-Length: "+strconv.Itoa(mebibyte), "{"))
		}
		caller.Call(t, "whoami", nil).Decode(t, new(struct{}))
		for _, conn := range conns {
			harness.Check(t, conn.(*net.TCPConn).CloseWrite())
			answer, _ := io.ReadAll(conn)
			// Those past the caller's share of unfinished bodies are refused unread.
			if !bytes.HasPrefix(answer, []byte("HTTP/1.1 4")) && !bytes.Contains(answer, []byte("max_call_memory")) {
				t.Errorf("got %.200s", answer)
			}
		}
	})
}
