package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

const phoneWidth = 360

// Browser is one tab of headless Chromium, the size of a small phone. It reaches only loopback.
type Browser struct {
	tb     testing.TB
	driver *JSClient
}

// NewBrowser starts a Browser with no cookies, which ends with the test.
func NewBrowser(tb testing.TB) Browser {
	tb.Helper()
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		tb.Fatal("this test needs chromium on PATH: on Debian, apt-get install chromium")
	}
	return Browser{tb, StartJS(tb, stack.Node, "browser.mjs", map[string]string{"chromium": chromium})}
}

// Open goes to an address.
func (b Browser) Open(url string) {
	b.tb.Helper()
	b.driver.Invoke(b.tb, nil, "open", url)
}

// Fill types into the input of that name.
func (b Browser) Fill(name, text string) {
	b.tb.Helper()
	b.driver.Invoke(b.tb, nil, "fill", name, text)
}

// Click clicks what has exactly this text.
func (b Browser) Click(text string) {
	b.tb.Helper()
	b.driver.Invoke(b.tb, nil, "click", text)
}

// See waits for a page that has the first text, checks that it has the others, and returns all that it says.
func (b Browser) See(first string, others ...string) (page string) {
	b.tb.Helper()
	b.driver.Invoke(b.tb, &page, "see", first)
	for _, text := range others {
		if !strings.Contains(page, text) {
			b.tb.Errorf("the page lacks %q:\n%s", text, page)
		}
	}
	return page
}

// Inspect checks that the page fits the phone, and has a light and a dark form. If PARSE_MCP_SCREENSHOTS
// names a folder, it saves a picture of each there.
func (b Browser) Inspect(name string) {
	b.tb.Helper()
	backgrounds := map[string]bool{}
	for _, scheme := range []string{"dark", "light"} {
		var picture string
		if folder := os.Getenv("PARSE_MCP_SCREENSHOTS"); folder != "" {
			picture = filepath.Join(folder, name+"-"+scheme+".png")
		}
		var look struct {
			Width      int
			Background string
		}
		b.driver.Invoke(b.tb, &look, "look", scheme, picture)
		backgrounds[look.Background] = true
		if look.Width > phoneWidth {
			b.tb.Errorf("the page %s is %d pixels wide", name, look.Width)
		}
	}
	if len(backgrounds) != 2 {
		b.tb.Errorf("the page %s is the same in light and dark: is its style blocked?", name)
	}
}
