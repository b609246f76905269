// Package image runs the container image as deploy/compose.yaml would, with no container engine.
package image

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v3"

	"github.com/parse-mcp/caddy-parse-mcp/dev/stack"
	"github.com/parse-mcp/caddy-parse-mcp/test/harness"
)

const version = "v9.8.7"

func TestMain(m *testing.M) { harness.Main(m) }

type service struct {
	Image          string
	Environment    map[string]string
	Ports, Volumes []string
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	harness.Check(t, err)
	return string(data)
}

func run(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	_, err := stack.Run(cmd)
	harness.Check(t, err)
}

// A container is an image that has been unpacked.
type container struct {
	root, name string
	config     gjson.Result
}

// unpack builds this machine's image, and follows its index as an engine does.
func unpack(t *testing.T, checkout string) container {
	harness.DependOnCheckout(t)
	layout, root := t.TempDir(), t.TempDir()
	target := "linux/" + runtime.GOARCH
	run(t, checkout, "go", "run", "-trimpath", "./dev/dist", "-image", "-version", version, "-output", layout, target)
	run(t, layout, "tar", "-xf", "caddy-parse-mcp-image.tar")
	pathOf := func(blob gjson.Result) string {
		return filepath.Join(layout, "blobs", strings.Replace(blob.Get("digest").Str, ":", "/", 1))
	}
	open := func(blob gjson.Result) gjson.Result { return gjson.Parse(read(t, pathOf(blob))) }
	named := gjson.Get(read(t, layout, "index.json"), "manifests.0")
	manifest := open(open(named).Get(`manifests.#(platform.architecture=="` + runtime.GOARCH + `")`))
	for _, layer := range manifest.Get("layers").Array() {
		run(t, root, "tar", "--numeric-owner", "-xzf", pathOf(layer))
	}
	return container{
		root:   root,
		name:   named.Get(`annotations.io\.containerd\.image\.name`).Str,
		config: open(manifest.Get("config")).Get("config"),
	}
}

func (c container) list(name string) (texts []string) {
	for _, text := range c.config.Get(name).Array() {
		texts = append(texts, text.Str)
	}
	return texts
}

// command runs as the image's user and sees only the image's files. That takes root: anyone else runs
// the same program as themselves, with its paths moved into the folder.
func (c container) command(t *testing.T, env []string) *exec.Cmd {
	args := slices.Concat(c.list("Entrypoint"), c.list("Cmd"))
	imageEnv, dir := c.list("Env"), c.config.Get("WorkingDir").Str
	var user syscall.Credential
	_, err := fmt.Sscanf(c.config.Get("User").Str, "%d:%d", &user.Uid, &user.Gid)
	if err != nil || user.Uid == 0 {
		t.Fatalf("the image runs as %q: %v", c.config.Get("User").Str, err)
	}
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if os.Getuid() == 0 {
		harness.Check(t, os.Chmod(c.root, 0o755)) //nolint:gosec // a container's root is open to its user
		attributes.Chroot, attributes.Credential = c.root, &user
	} else {
		absolute := regexp.MustCompile(`(^|=)/`)
		for _, texts := range [][]string{args, imageEnv} {
			for i, text := range texts {
				texts[i] = absolute.ReplaceAllString(text, "${1}"+c.root+"/")
			}
		}
		dir = c.root + dir
	}
	cmd := exec.CommandContext(context.WithoutCancel(t.Context()), args[0], args[1:]...)
	cmd.Env, cmd.Dir, cmd.SysProcAttr = slices.Concat(imageEnv, env), dir, attributes
	return cmd
}

func (c container) start(t *testing.T, env []string) {
	log, err := os.Create(filepath.Join(t.TempDir(), "caddy.log"))
	harness.Check(t, err)
	cmd := c.command(t, env)
	cmd.Stdout, cmd.Stderr = log, log
	caddy, err := stack.Spawn(cmd)
	harness.Check(t, err)
	t.Cleanup(func() {
		_ = caddy.Kill()
		<-caddy.Exited
		if text := read(t, log.Name()); t.Failed() || strings.Contains(text, `"level":"error"`) {
			t.Errorf("Caddy's log ends:\n%s", stack.Tail(text))
		}
		harness.Check(t, log.Close())
	})
}

var variable = regexp.MustCompile(`\$\{(\w+):([-?])([^}]*)\}`)

// environment gives a service's variables, with the test's addresses in place of the network's.
func (s service) environment(masterKey string, addresses *strings.Replacer) (env []string) {
	for name, value := range s.Environment {
		if parts := variable.FindStringSubmatch(value); parts != nil {
			value = parts[3]
			if parts[1] == "PARSE_MASTER_KEY" {
				value = masterKey
			}
		}
		env = append(env, name+"="+addresses.Replace(value))
	}
	return env
}

func TestTheImageServesAQueryAsComposeRunsIt(t *testing.T) {
	checkout, err := stack.Root()
	harness.Check(t, err)
	var compose struct{ Services map[string]service }
	harness.Check(t, yaml.Unmarshal([]byte(read(t, checkout, "deploy", "compose.yaml")), &compose))
	mcp, c := compose.Services["mcp"], unpack(t, checkout)
	if mcp.Image != c.name {
		t.Errorf("Compose runs %s, and the image is %s", mcp.Image, c.name)
	}

	mongo := harness.SharedMongo(t)
	app := harness.NewApp(t, stack.ParseOptions{DatabaseURI: mongo.URI("app")})
	ann := app.User(t, "ann")
	app.Create(t, "Note",
		stack.Object{"text": "hers", "ACL": stack.ReadableBy(ann.ID)},
		stack.Object{"text": "hidden", "ACL": stack.ReadableBy("role:nobody")})
	parse, err := url.Parse(app.URL)
	harness.Check(t, err)
	addresses := strings.NewReplacer("parse:1337", parse.Host, "127.0.0.1:1337", parse.Host, "mongo:27017", mongo.Addr)
	// Parse Server starts again, with Compose's variables in place of its file.
	app.Kill()
	app.Command = append(app.Command[:2], "--host", parse.Hostname(), "--port", parse.Port())
	app.Env = append(app.Env, compose.Services["parse"].environment(app.MasterKey, addresses)...)
	harness.Check(t, app.Start(t.Context()))

	source, rest, _ := strings.Cut(mcp.Volumes[0], ":")
	destination, _, _ := strings.Cut(rest, ":")
	inside, port := mcp.Ports[0][strings.LastIndex(mcp.Ports[0], ":"):], strconv.Itoa(harness.Port(t))
	caddyfile := strings.Replace(read(t, checkout, "deploy", source), inside+" {", ":"+port+" {\nbind 127.0.0.1", 1)
	if !strings.Contains(caddyfile, "bind 127.0.0.1") {
		t.Fatalf("the Caddyfile does not serve the port %s", inside)
	}
	harness.Check(t, os.WriteFile(c.root+destination, []byte(caddyfile), 0o644)) //nolint:gosec // for another user
	admin := fmt.Sprintf("CADDY_ADMIN=127.0.0.1:%d", harness.Port(t))
	c.start(t, append(mcp.environment(app.MasterKey, addresses), admin))

	endpoint := "http://127.0.0.1:" + port + "/mcp"
	harness.Eventually(t, "the container to be ready", func() bool { return isReady(t, endpoint) })
	got := harness.Caller{URL: endpoint, Token: ann.SessionToken}.Call(t, "query_class", `{"class_name":"Note"}`)
	if texts := gjson.Get(got.Text, "results.#.text").Raw; texts != `["hers"]` {
		t.Errorf("got %s", got.Text)
	}
	client := harness.Connect(t, endpoint, harness.SDKOptions{Token: ann.SessionToken})
	if served := client.InitializeResult().ServerInfo.Version; served != version {
		t.Errorf("serverInfo has the version %q, want %s", served, version)
	}
	for _, written := range []string{"data/caddy/parse_mcp/signing_key.json", "config/caddy/autosave.json"} {
		if read(t, c.root, written) == "" {
			t.Errorf("%s is empty", written)
		}
	}
}

func isReady(t *testing.T, endpoint string) bool {
	request := harness.Caller{URL: endpoint + "/ready"}.Request(t.Context(), t, http.MethodGet, "")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}
