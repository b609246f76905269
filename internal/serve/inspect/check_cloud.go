package inspect

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/parse-mcp/caddy-parse-mcp/internal/cloudcode"
	"github.com/parse-mcp/caddy-parse-mcp/internal/names"
)

// checkCloudCode compares with the source, since only a call would make Parse Server say what it defines.
func (c *checker) checkCloudCode(context.Context) {
	declared := c.callables()
	if c.cloud == nil {
		if len(declared) > 0 {
			c.skip("Whether Cloud Code defines each function and method. Add --cloud <folder>.")
		}
		return
	}
	for _, gap := range c.cloud.Gaps {
		c.note("--cloud: %s", printable(gap))
	}
	before := c.findings()
	allCompared := true
	defined := each(c.cloud.Functions, func(source *cloudcode.Function) string { return source.Name })
	for _, function := range declared {
		i := slices.Index(defined, function.CloudName())
		if i < 0 {
			c.reportUndefined(function, defined)
			continue
		}
		source := c.cloud.Functions[i]
		c.checkValidator(function, source)
		compared := c.compareParams(function, source)
		allCompared = allCompared && compared
	}
	switch {
	case c.findings() > before:
	case allCompared:
		c.ok("Cloud Code defines each function and method, with the parameters that they send.")
	default:
		c.ok("Cloud Code defines each function and method.")
	}
}

func (c *checker) reportUndefined(function callable, defined []string) {
	report := c.fault
	if len(c.cloud.Gaps) > 0 {
		report = c.warn
	}
	name := function.CloudName()
	report("Correct the name that it calls.", "%s: the Cloud Code that was read defines no %s.%s",
		function.in, name, printable(names.DidYouMean(name, defined)))
}

// sentKeys returns the names under which a function is given its params and binds.
func sentKeys(function callable) []string {
	sent := slices.Sorted(maps.Keys(function.Binds))
	for _, param := range function.Params {
		sent = append(sent, param.Key())
	}
	return sent
}

// compareParams reports false if the source does not show whether it reads what it is sent.
func (c *checker) compareParams(function callable, source *cloudcode.Function) bool {
	if source.Unread {
		c.skip("%s: its parameters could not be checked, since the handler of %s was not found.",
			function.in, source.Name)
		return false
	}
	read := each(source.Params, func(param *cloudcode.Param) string { return param.Name })
	unseen := slices.DeleteFunc(sentKeys(function), func(key string) bool { return slices.Contains(read, key) })
	if len(unseen) > 0 && source.MayTakeMore {
		c.skip("%s: %s could not be checked, since %s hands its parameters to code that was not read.",
			function.in, strings.Join(unseen, ", "), source.Name)
		return false
	}
	for _, key := range unseen {
		c.warn("Correct the name, or use send_as.", "%s sends %s, which %s does not seem to read.%s",
			function.in, key, source.Name, printable(names.DidYouMean(key, read)))
	}
	return true
}

func (c *checker) checkValidator(function callable, source *cloudcode.Function) {
	if source.NeedsMaster && !c.anyAgent(isMaster) {
		c.warn("Remove it, or add an agent with scope master.", "%s: its validator wants the master key.", function.in)
	}
	sent := sentKeys(function)
	if function.Instance {
		sent = append(sent, "objectId", "className")
	}
	// A method that declares no parameter passes on any.
	if len(function.Params) == 0 && function.isMethod {
		return
	}
	for _, param := range source.Params {
		if param.Required && !slices.Contains(sent, param.Name) {
			c.fault("Add a param or a bind for it.", "%s never sends %s, which its validator requires.",
				function.in, printable(param.Name))
		}
	}
}
