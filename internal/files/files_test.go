package files

import (
	"bytes"
	"context"
	"errors"
	"image"
	"image/color"
	"image/jpeg"
	"image/png"
	"net/url"
	"path"
	"strings"
	"testing"
	"unicode/utf8"
)

const ownRoute = "https://parse.example/parse/files/app/"

func newFetcher(tb testing.TB) *Fetcher {
	origins := []string{"HTTPS://CDN.example:443/"}
	f, err := NewFetcher(Config{ServerURL: "https://parse.example/parse/", AppID: "app", Origins: origins})
	if err != nil {
		tb.Fatal(err)
	}
	return f
}

// An empty want is a refusal. Nothing is requested.
var addresses = []struct{ written, storedName, want string }{
	{ownRoute + "a%20b.png?sig=a%2Fb#top", "", ownRoute + "a%20b.png?sig=a%2Fb"},
	{"HTTPS://PARSE.example:443/parse/files/app/dir/a.png", "", ownRoute + "dir/a.png"},
	{" https://cdn.example:443/a%2Fb?x=a b\n", "", "https://cdn.example/a%2Fb?x=a%20b"},
	{"https://public.example/api/files/app/a%20b.png?sig=1", "a b.png", ownRoute + "a%20b.png?sig=1"},
	{"https://public.example/api/files/app/a.png", "", ""},
	{"https://public.example/api/files/app/a.png", "b.png", ""},
	{"https://public.example/api/files/app/..", "..", ""},
	{"https://public.example/api/files/app/..%2F..%2Fhealth", "../../health", ""},
	{ownRoute, "", ""},
	{ownRoute + "../../schemas", "", ""},
	{ownRoute + "%2e%2e/%2E%2E/schemas", "", ""},
	{ownRoute + "a%2f..%2f..%2f..%2fschemas", "", ""},
	{ownRoute + "%252e%252e%252fschemas", "", ""},
	{ownRoute + "..;/x", "", ""},
	{ownRoute + `a\..\..\x`, "", ""},
	{ownRoute + "a%00", "", ""},
	{ownRoute + "Metadata/a.png", "", ""},
	{"https://parse.example/parse/files/other/a.png", "", ""},
	{"https://parse.example/parse/files/app2/a.png", "", ""},
	{"https://parse.example/parse/classes/Note?/parse/files/app/a", "", ""},
	{"http://parse.example/parse/files/app/a.png", "", ""},
	{"https://parse.example:8443/parse/files/app/a.png", "", ""},
	{"https://user:pass@cdn.example/a", "", ""},
	{"https://cdn.example@other.example/a", "", ""},
	{"https://cdn.example.other.example/a", "", ""},
	{"https://other.example#@cdn.example/", "", ""},
	{"https://cdn.example:80/a", "", ""},
	{"http://cdn.example:443/a", "", ""},
	{"//cdn.example/a", "", ""},
	{"ftp://cdn.example/a", "", ""},
}

func TestOnlyTheFilesRouteAndListedOriginsResolve(t *testing.T) {
	f := newFetcher(t)
	for _, test := range addresses {
		var got string
		address, err := f.Resolve(test.written, test.storedName)
		if err == nil {
			got = address.url.String()
		}
		if got != test.want {
			t.Errorf("%q resolves to %q (%v), want %q", test.written, got, err, test.want)
		}
	}
}

func TestAnOriginIsOnlyASchemeAndAHost(t *testing.T) {
	for _, origin := range []string{
		"*", "cdn.example", "https://*.example", "https://cdn.example/bucket", "https://cdn.example?key=secret",
		"https://user:secret@cdn.example", "ftp://cdn.example", "https://cdn.example:0", "https://cdn.example:99999",
	} {
		if err := CheckOrigin(origin); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: %v", origin, err)
		}
	}
}

func FuzzResolve(f *testing.F) {
	for _, test := range addresses {
		f.Add(test.written, test.storedName)
	}
	fetcher := newFetcher(f)
	f.Fuzz(func(t *testing.T, written, storedName string) {
		address, err := fetcher.Resolve(written, storedName)
		if err != nil || strings.HasPrefix(address.url.String()+"/", "https://cdn.example/") {
			return
		}
		sent, err := url.Parse(address.url.String())
		if err != nil {
			t.Fatal(err)
		}
		isOnRoute := strings.HasPrefix("https://"+sent.Host+path.Clean(sent.Path), ownRoute)
		if sent.Scheme != "https" || sent.User != nil || (sent.Host != "cdn.example" && !isOnRoute) {
			t.Errorf("%q resolves to %s", written, sent)
		}
	})
}

func exifOf(orientation byte) string {
	return "II*\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00" + string([]byte{orientation, 0, 0, 0})
}

// markedJPEG is 32 by 16 pixels as stored, and white only at the top left.
func markedJPEG(tb testing.TB, orientation byte) []byte {
	stored := image.NewGray(image.Rect(0, 0, 32, 16))
	for i := range 64 {
		stored.SetGray(i%8, i/8, color.Gray{255})
	}
	var encoded bytes.Buffer
	if err := jpeg.Encode(&encoded, stored, nil); err != nil {
		tb.Fatal(err)
	}
	return append([]byte("\xff\xd8\xff\xe1\x00\x1e"+exifPrefix+exifOf(orientation)), encoded.Bytes()[2:]...)
}

func TestEachOrientationComesUpright(t *testing.T) {
	for orientation, mark := range map[byte]image.Point{
		1: {0, 0}, 2: {31, 0}, 3: {31, 15}, 4: {0, 15}, 5: {0, 0}, 6: {15, 0}, 7: {15, 31}, 8: {0, 31}, 9: {0, 0},
	} {
		picture, err := ReadImage(t.Context(), markedJPEG(t, orientation), typeJPEG)
		if err != nil {
			t.Fatal(err)
		}
		upright, err := png.Decode(bytes.NewReader(picture.Data))
		if err != nil {
			t.Fatal(err)
		}
		light, _, _, _ := upright.At(mark.X, mark.Y).RGBA()
		centre, _, _, _ := upright.At(12, 12).RGBA()
		isOnItsSide := 5 <= orientation && orientation <= 8
		if light < 0xf000 || centre > 0x1000 || (upright.Bounds().Dx() == 16) != isOnItsSide {
			t.Errorf("orientation %d gives %v, with %x at %v", orientation, upright.Bounds(), light, mark)
		}
	}
}

func TestDecodingEndsWithItsCall(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := imageFormats[typeJPEG].read(ctx, markedJPEG(t, 1), 0); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func FuzzHeader(f *testing.F) {
	f.Add(markedJPEG(f, 6))
	f.Add([]byte("\x89PNG\r\n\x1a\n\x00\x00\x00\x16eXIf" + exifOf(3) + "crc."))
	f.Add([]byte("RIFF....WEBPEXIF\x16\x00\x00\x00" + exifOf(8)))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, format := range imageFormats {
			if h := format.header(data, image.Config{}); h.orientation < 0 || h.orientation >= len(turns) {
				t.Errorf("%s gives %+v", format.name, h)
			}
		}
	})
}

func FuzzText(f *testing.F) {
	for _, seed := range []string{"a\r\nb\r", "\ufeffé", "\xff\xfea\x00\r\x00", "caf\xe9", "\xff\xfe\x00\x00a"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if kind, _ := Detect(data); kind != Text {
			return
		}
		text, note, err := DecodeText(t.Context(), bytes.Clone(data))
		if !utf8.Valid(text) || bytes.ContainsRune(text, '\r') {
			t.Errorf("%q gives %q", data, text)
		}
		isPlain := utf8.Valid(data) && !bytes.ContainsAny(data, "\r\ufeff")
		if isPlain && (err != nil || note != "" || !bytes.Equal(text, data)) {
			t.Errorf("%q gives %q (%s, %v)", data, text, note, err)
		}
	})
}
