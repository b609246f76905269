package harness

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
)

const (
	phoneWidth   = 360
	desktopWidth = 1280
)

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

// Type is Fill by keyboard alone.
func (b Browser) Type(name, text string) {
	b.tb.Helper()
	b.driver.Invoke(b.tb, nil, "type", name, text)
}

// Press tabs to what has exactly this text, and presses Enter.
func (b Browser) Press(text string) {
	b.tb.Helper()
	b.driver.Invoke(b.tb, nil, "press", text, "Enter")
}

// DoubleTap clicks a button twice in quick succession, and waits for the next page.
func (b Browser) DoubleTap(text string) {
	b.tb.Helper()
	b.driver.Invoke(b.tb, nil, "doubleTap", text)
}

// Download clicks what has exactly this text, and returns the file that the browser then saves.
func (b Browser) Download(text string) (name, content string) {
	b.tb.Helper()
	var saved struct{ Name, Content string }
	b.driver.Invoke(b.tb, &saved, "download", text)
	return saved.Name, saved.Content
}

// Back goes to the previous page. It fails if that would send a form again.
func (b Browser) Back() {
	b.tb.Helper()
	b.driver.Invoke(b.tb, nil, "back")
}

// Reload fails if it would send a form again.
func (b Browser) Reload() {
	b.tb.Helper()
	b.driver.Invoke(b.tb, nil, "reload")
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

// Inspect checks that Tab reaches each of the page's controls, and that on a desktop and a phone, in
// dark and light, the page fits and passes axe-core. If PARSE_MCP_SCREENSHOTS names a folder, it saves
// a picture of each there.
func (b Browser) Inspect(name string) {
	b.tb.Helper()
	var missed []string
	b.driver.Invoke(b.tb, &missed, "missedByTab")
	if len(missed) > 0 {
		b.tb.Errorf("on the page %s, Tab does not visibly reach %q", name, missed)
	}
	for _, width := range []int{desktopWidth, phoneWidth} {
		if b.look(name, width, "dark") == b.look(name, width, "light") {
			b.tb.Errorf("the page %s is the same in light and dark: is its style blocked?", name)
		}
	}
}

func (b Browser) look(name string, width int, scheme string) (background string) {
	b.tb.Helper()
	name = fmt.Sprintf("%s-%d-%s", name, width, scheme)
	var picture string
	if folder := os.Getenv("PARSE_MCP_SCREENSHOTS"); folder != "" {
		picture = filepath.Join(folder, name+".png")
	}
	var look struct {
		Width      int
		Background string
		Violations []string
	}
	b.driver.Invoke(b.tb, &look, "look", width, scheme, picture)
	if look.Width > width {
		b.tb.Errorf("the page %s is %d pixels wide", name, look.Width)
	}
	if len(look.Violations) > 0 {
		b.tb.Errorf("the page %s fails these rules of axe-core: %q", name, look.Violations)
	}
	return look.Background
}
