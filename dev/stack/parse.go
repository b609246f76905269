package stack

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// ParseOptions configures StartParse.
type ParseOptions struct {
	// Version is "5.6", "6.5", "7.5", "8", "9" or "9.12". It defaults to $PARSE_MCP_PARSE_VERSION, or else "9".
	Version string
	// DatabaseURI is the app's database, such as Mongo.URI gives.
	DatabaseURI string
	// AppID defaults to "app".
	AppID string
	// Cloud is the path of a Cloud Code file.
	Cloud string
	// LiveQueryClasses turns LiveQuery on for these classes.
	LiveQueryClasses []string
	// Extra holds any other Parse Server options, such as protectedFields or maxLimit, and wins over
	// ours. The only default that we change is allowCustomObjectId, which is on.
	Extra map[string]any
}

// Parse is a running Parse Server. Its keys are random.
type Parse struct {
	*Process
	// Version is the one that runs, as ParseOptions names it.
	Version string
	// URL is the REST root, ending in /parse.
	URL          string
	LiveQueryURL string
	DatabaseURI  string
	AppID        string
	MasterKey    string
	// ClientKey admits a client to LiveQuery. REST asks for it only if Extra sets it as "clientKey".
	ClientKey string

	// maintenanceKey is empty before version 6, which has none.
	maintenanceKey string
	// clientHeader carries the client keys that Extra makes necessary.
	clientHeader http.Header
}

// StartParse starts Parse Server.
func StartParse(ctx context.Context, opts ParseOptions) (*Parse, error) {
	version, release, err := chooseRelease(parseReleases, opts.Version, ParseVersionVariable, NewestParse)
	if err != nil {
		return nil, err
	}
	node, err := release.node.Path(ctx)
	if err != nil {
		return nil, err
	}
	modules, err := NodeModules(ctx, "dev/stack/parseserver/parse-"+version)
	if err != nil {
		return nil, err
	}
	port, err := FreePort(ctx)
	if err != nil {
		return nil, err
	}
	p := newParse(port, opts)
	p.Version = version
	if release.hasMaintenanceKey {
		p.maintenanceKey = rand.Text()
	}
	config, err := p.config(port, opts)
	if err != nil {
		return nil, err
	}
	p.Process, err = NewProcess("parse-server")
	if err != nil {
		return nil, err
	}
	p.Command = []string{node, filepath.Join(modules, "parse-server", "bin", "parse-server"), "parse.json"}
	p.Env = append(environWithout("PARSE_", "PORT="), "NODE_COMPILE_CACHE="+filepath.Join(modules, ".compiled"))
	p.Ready = func(ctx context.Context) error { return p.Anonymous().Do(ctx, http.MethodGet, "/health", nil, nil) }
	if err := p.launch(ctx, map[string][]byte{"parse.json": config}); err != nil {
		return nil, err
	}
	return p, nil
}

func newParse(port int, opts ParseOptions) *Parse {
	p := &Parse{
		URL:          "http://" + loopback(port) + "/parse",
		LiveQueryURL: "ws://" + loopback(port) + "/parse",
		DatabaseURI:  opts.DatabaseURI,
		AppID:        cmp.Or(opts.AppID, "app"),
		MasterKey:    rand.Text(),
		ClientKey:    rand.Text(),
		clientHeader: http.Header{},
	}
	if key, ok := opts.Extra["masterKey"].(string); ok {
		p.MasterKey = key
	}
	if key, ok := opts.Extra["clientKey"].(string); ok {
		p.ClientKey = key
		p.clientHeader.Set("X-Parse-Client-Key", key)
	}
	if key, ok := opts.Extra["restAPIKey"].(string); ok {
		p.clientHeader.Set("X-Parse-REST-API-Key", key)
	}
	if key, ok := opts.Extra["javascriptKey"].(string); ok {
		p.clientHeader.Set("X-Parse-Javascript-Key", key)
	}
	p.clientHeader.Set("X-Parse-Application-Id", p.AppID)
	return p
}

func (p *Parse) config(port int, opts ParseOptions) ([]byte, error) {
	config := map[string]any{
		"appId": p.AppID, "masterKey": p.MasterKey,
		"host": "127.0.0.1", "port": port, "serverURL": p.URL, "databaseURI": p.DatabaseURI,
		"logsFolder": nil, "allowCustomObjectId": true,
	}
	if p.maintenanceKey != "" {
		config["maintenanceKey"] = p.maintenanceKey
	}
	if opts.Cloud != "" {
		cloud, err := filepath.Abs(opts.Cloud)
		if err != nil {
			return nil, err
		}
		config["cloud"] = cloud
	}
	if len(opts.LiveQueryClasses) > 0 {
		config["liveQuery"] = map[string][]string{"classNames": opts.LiveQueryClasses}
		config["liveQueryServerOptions"] = map[string]map[string]string{
			"keyPairs": {"masterKey": p.MasterKey, "clientKey": p.ClientKey},
		}
	}
	maps.Copy(config, opts.Extra)
	return json.Marshal(config)
}

// environWithout returns our environment less the variables that would configure a server behind our back.
func environWithout(prefixes ...string) []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
	})
}
