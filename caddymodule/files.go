package caddymodule

import (
	"github.com/parse-mcp/caddy-parse-mcp/agent"
	"github.com/parse-mcp/caddy-parse-mcp/internal/option"
)

var filesOptions = grammar[agent.Files]{
	"origins":  list("<origin>...", func(f *agent.Files) *[]string { return &f.Origins }),
	"max_size": byteSize(func(f *agent.Files) *int64 { return &f.MaxSize }),
}

func parseFiles(h *Handler, l *line) error {
	h.Files = new(agent.Files)
	return filesOptions.parseBlock(l, h.Files)
}

func (r *reader) files(f *agent.Files) *agent.Files {
	if f == nil {
		return nil
	}
	inner := r.block()
	read := &agent.Files{Origins: inner.fixedList("origins", f.Origins), MaxSize: f.MaxSize}
	r.fail(option.In("files", inner.err))
	return read
}
