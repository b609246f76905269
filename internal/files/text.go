package files

import (
	"bytes"
	"context"
	"regexp"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/parse-mcp/caddy-parse-mcp/internal/fault"
	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	// decodedCopies is how many times its length a text takes while it is turned into UTF-8.
	decodedCopies = 2
	// maxAccentRun is the most accented letters that western languages put side by side, as in "größer".
	maxAccentRun = 2

	westernNote = "The file is not UTF-8, and does not name its encoding. It was read as Windows-1252. " +
		"If accented letters look wrong it has another legacy encoding, and must be saved as UTF-8."
)

// The mark of UTF-32 begins as that of UTF-16 does, so it comes first.
var byteOrderMarks = []struct {
	mark     string
	encoding encoding.Encoding
}{
	{"\xff\xfe\x00\x00", utf32.UTF32(utf32.LittleEndian, utf32.ExpectBOM)},
	{"\x00\x00\xfe\xff", utf32.UTF32(utf32.BigEndian, utf32.ExpectBOM)},
	{"\xff\xfe", unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM)},
	{"\xfe\xff", unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM)},
}

// binaryBytes are the control characters that text does not hold.
var binaryBytes = regexp.MustCompile(`[\x00-\x06\x0e-\x19]`)

func isPlainUTF8(data []byte) bool {
	const sample = 8 << 10
	return utf8.Valid(data) && !binaryBytes.Match(data[:min(len(data), sample)])
}

// DecodeText returns a file of the kind [Text] as UTF-8, with each line ended by "\n". The note says
// what had to be assumed, if anything. It may overwrite data.
func DecodeText(ctx context.Context, data []byte) (text []byte, note string, err error) {
	for _, known := range byteOrderMarks {
		if bytes.HasPrefix(data, []byte(known.mark)) {
			text, err = transcode(ctx, known.encoding, data)
			return text, "", err
		}
	}
	text = bytes.TrimPrefix(data, []byte("\ufeff"))
	if utf8.Valid(text) {
		return withLineFeeds(text), "", nil
	}
	if len(text) < len(data) || !looksWestern(data) {
		return nil, "", errNotUTF8(text)
	}
	text, err = transcode(ctx, charmap.Windows1252, data)
	return text, westernNote, err
}

func transcode(ctx context.Context, from encoding.Encoding, data []byte) ([]byte, error) {
	if err := load.Keep(ctx, load.File, decodedCopies*len(data)); err != nil {
		return nil, err
	}
	text, err := from.NewDecoder().Bytes(data)
	if err != nil {
		return nil, fault.Errorf(fault.InvalidArgument, "The text is damaged: it breaks the rules of its encoding.")
	}
	return withLineFeeds(text), nil
}

// looksWestern is true of text whose bytes beyond ASCII stand alone or in pairs, and never form UTF-8.
// Other scripts have whole words of them.
func looksWestern(data []byte) bool {
	run := 0
	for i, b := range data {
		if b < utf8.RuneSelf {
			run = 0
			continue
		}
		run++
		if _, size := utf8.DecodeRune(data[i:]); size > 1 || run > maxAccentRun {
			return false
		}
	}
	return true
}

func errNotUTF8(data []byte) error {
	valid := 0
	for valid < len(data) {
		r, size := utf8.DecodeRune(data[valid:])
		if r == utf8.RuneError && size == 1 {
			break
		}
		valid += size
	}
	return fault.Errorf(fault.InvalidArgument, "The text is not valid UTF-8, from line %d on. It is damaged, or in "+
		"a legacy encoding that it does not name, such as Windows-1251 or Shift JIS. It must be saved as UTF-8.",
		1+bytes.Count(data[:valid], []byte("\n")))
}

// withLineFeeds works in place, since a copy would double a large file.
func withLineFeeds(text []byte) []byte {
	kept := text[:0]
	followsReturn := false
	for _, b := range text {
		switch {
		case b == '\r':
			kept = append(kept, '\n')
		case b != '\n' || !followsReturn:
			kept = append(kept, b)
		}
		followsReturn = b == '\r'
	}
	return kept
}
