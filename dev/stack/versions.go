package stack

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// The variables that choose the servers wherever the options do not.
const (
	ParseVersionVariable = "PARSE_MCP_PARSE_VERSION"
	MongoVersionVariable = "PARSE_MCP_MONGO_VERSION"
)

// The versions that run by default.
const (
	NewestParse = "9"
	NewestMongo = "8.0"
)

// parseRelease is a Parse Server with a lock file in parseserver/parse-<version>.
type parseRelease struct {
	node              Program
	hasMaintenanceKey bool
}

var (
	node16 = Program{
		Name: "node", Needs: "Node.js 16", Package: "nodejs=16",
		Accepts: func(major, _ int) bool { return major == 16 },
	}
	node18 = Program{
		Name: "node", Needs: "Node.js 18", Package: "nodejs=18",
		Accepts: func(major, _ int) bool { return major == 18 },
	}
	nodeUpTo22 = Program{
		Name: "node", Needs: "Node.js 18 to 22", Package: "nodejs=22",
		Accepts: func(major, _ int) bool { return major >= 18 && major <= 22 },
	}

	// 4.10 is here to test what is said of a release that is too old.
	parseReleases = map[string]parseRelease{
		"4.10":      {node: node16},
		"5.6":       {node: node18},
		"6.5":       {node: node18, hasMaintenanceKey: true},
		"7.5":       {node: nodeUpTo22, hasMaintenanceKey: true},
		"8":         {node: Node, hasMaintenanceKey: true},
		NewestParse: {node: Node, hasMaintenanceKey: true},
		"9.12":      {node: Node, hasMaintenanceKey: true},
	}

	// So is MongoDB 4.2.
	mongoReleases = map[string]Program{
		tooOldForDriver: olderMongod(4, 2),
		"5.0":           olderMongod(5, 0),
		"6.0":           olderMongod(6, 0),
		"7.0":           olderMongod(7, 0),
		NewestMongo:     Mongod,
	}
)

func olderMongod(major, minor int) Program {
	version := fmt.Sprintf("%d.%d", major, minor)
	return Program{
		Name: "mongod", Needs: "MongoDB " + version, Package: "mongodb=" + version,
		Accepts: func(gotMajor, gotMinor int) bool { return gotMajor == major && gotMinor == minor },
	}
}

// chooseRelease returns the version that the option names, or else the variable, or else the default.
func chooseRelease[R any](releases map[string]R, option, variable, newest string) (string, R, error) {
	version := cmp.Or(option, os.Getenv(variable), newest)
	release, ok := releases[version]
	if !ok {
		known := strings.Join(slices.Sorted(maps.Keys(releases)), ", ")
		return "", release, fmt.Errorf("there is no version %q: the option and %s take %s", version, variable, known)
	}
	return version, release, nil
}
