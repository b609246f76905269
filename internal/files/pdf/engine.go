// Package pdf reads PDFs with PDFium, compiled to WebAssembly. Each document gets an instance of its
// own, with bounded memory and time, and with no file system or network.
package pdf

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/klippa-app/go-pdfium"
	"github.com/klippa-app/go-pdfium/webassembly"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/files"
)

const (
	compileWorkers = 2
	// startWait is how long a call waits for the engine, which takes some seconds of a core to compile.
	startWait = 40 * time.Second
	// noLimit leaves the number of instances to [files.WithDecoder].
	noLimit = -1
)

// An engine is PDFium, compiled once for the process.
type engine struct {
	ready chan struct{}
	pool  pdfium.Pool
	err   error

	// mu is held while an instance is made, so that newest is that instance's memory.
	mu     sync.Mutex
	newest *memory
}

// sharedEngine costs nothing until the first PDF is read.
var sharedEngine = sync.OnceValue(func() *engine {
	e := &engine{ready: make(chan struct{})}
	go e.compile()
	return e
})

func (e *engine) compile() {
	defer close(e.ready)
	ctx := experimental.WithMemoryAllocator(context.Background(), e)
	features := api.CoreFeaturesV2 | experimental.CoreFeaturesExceptionHandling
	e.pool, e.err = webassembly.Init(webassembly.Config{
		Context:       experimental.WithCompilationWorkers(ctx, compileWorkers),
		MaxTotal:      noLimit,
		RuntimeConfig: wazero.NewRuntimeConfig().WithCoreFeatures(features).WithCloseOnContextDone(true),
		// Left out, these would be the host's root folder and the process's output.
		FSConfig: wazero.NewFSConfig(),
		Stdout:   io.Discard,
		Stderr:   io.Discard,
	})
}

func (e *engine) await(ctx context.Context) error {
	select {
	case <-e.ready:
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(startWait):
		return fault.LimitDecoders.Refusal(time.Second, "The PDF engine is still starting. Try again shortly.")
	}
	if e.err != nil {
		return fmt.Errorf("starting the PDF engine: %w", e.err)
	}
	return nil
}

func (e *engine) newInstance(ctx context.Context) (pdfium.Pdfium, *memory, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	instance, err := e.pool.GetInstanceWithContext(ctx)
	used := e.newest
	e.newest = nil
	return instance, used, err
}

// Allocate implements [experimental.MemoryAllocator].
func (e *engine) Allocate(_, _ uint64) experimental.LinearMemory {
	e.newest = new(memory)
	return e.newest
}

// memory is an instance's heap. It notes a refusal, after which PDFium may leave out part of a page
// and report no error.
type memory struct {
	bytes       []byte
	isExhausted bool
}

// Reallocate implements [experimental.LinearMemory].
func (m *memory) Reallocate(size uint64) []byte {
	if size > files.DecoderMemory {
		m.isExhausted = true
		return nil
	}
	if size > uint64(cap(m.bytes)) {
		m.bytes = append(make([]byte, 0, min(2*size, files.DecoderMemory)), m.bytes...)
	}
	m.bytes = m.bytes[:size]
	return m.bytes
}

// Free implements [experimental.LinearMemory]. It leaves the bytes to the garbage collector, since an
// instance that is stopped may still be running.
func (m *memory) Free() {}
