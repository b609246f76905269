package harness

import "strings"

// AwaitPDFEngine repeats a call, which returns its answer or its error as text, while the PDF engine is
// starting. Under the race detector that can take longer than one call waits.
func AwaitPDFEngine(call func() string) {
	const attempts = 6
	for range attempts {
		if !strings.Contains(call(), "The PDF engine is still starting") {
			return
		}
	}
}
