package files

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
)

// A header is what Go's decoders do not tell of an image before they decode it.
type header struct {
	// orientation is EXIF's, from 1 to 8, or else 0.
	orientation int
	// bytesPerPixel is the most memory that decoding takes.
	bytesPerPixel  float64
	isAnimatedWebP bool
}

const exifPrefix = "Exif\x00\x00"

// An interlaced GIF is copied once.
func gifHeader([]byte, image.Config) header { return header{bytesPerPixel: 2} }

func pngHeader(data []byte, config image.Config) header {
	const signature, interlaceAt, chunkFrame = 8, 28, 12
	h := header{bytesPerPixel: 4}
	switch config.ColorModel {
	case color.RGBA64Model, color.NRGBA64Model, color.Gray16Model:
		h.bytesPerPixel = 8
	}
	if len(data) <= interlaceAt || string(data[12:16]) != "IHDR" || data[interlaceAt] != 0 {
		h.bytesPerPixel *= 2
	}
	for rest := data[min(signature, len(data)):]; len(rest) >= chunkFrame; {
		length := int64(binary.BigEndian.Uint32(rest))
		if length > int64(len(rest)-chunkFrame) {
			break
		}
		if string(rest[4:8]) == "eXIf" {
			h.orientation = exifOrientation(rest[8 : 8+length])
		}
		rest = rest[chunkFrame+length:]
	}
	return h
}

func webpHeader(data []byte, _ image.Config) header {
	const signature, chunkFrame = 12, 8
	// A lossless image, or the alpha of a lossy one, is decoded whole and then copied.
	h := header{bytesPerPixel: 8}
	for rest := data[min(signature, len(data)):]; len(rest) >= chunkFrame; {
		length := int64(binary.LittleEndian.Uint32(rest[4:]))
		if length > int64(len(rest)-chunkFrame) {
			break
		}
		switch string(rest[:4]) {
		case "EXIF":
			h.orientation = exifOrientation(rest[chunkFrame : chunkFrame+length])
		case "ANIM":
			h.isAnimatedWebP = true
		}
		rest = rest[min(chunkFrame+length+length%2, int64(len(rest))):]
	}
	return h
}

// JPEG's markers.
const (
	markerStart       = 0xff
	markerBaseline    = 0xc0
	markerProgressive = 0xc2
	markerRestart     = 0xd0
	markerScan        = 0xda
	markerEXIF        = 0xe1
)

// jpegHeader stops at anything irregular, and then assumes the dearest kind of image.
func jpegHeader(data []byte, _ image.Config) header {
	const signature, segmentFrame, dearest = 2, 4, 24
	h := header{bytesPerPixel: dearest}
	hasFrame := false
	for rest := data[min(signature, len(data)):]; len(rest) >= segmentFrame && rest[0] == markerStart; {
		marker := rest[1]
		if marker == markerStart {
			rest = rest[1:]
			continue
		}
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		endsHeader := marker < markerBaseline || (markerRestart <= marker && marker <= markerScan)
		if endsHeader || end < segmentFrame || end > len(rest) {
			break
		}
		body := rest[segmentFrame:end]
		switch {
		case marker <= markerProgressive && !hasFrame:
			h.bytesPerPixel = min(dearest, jpegCost(body, marker == markerProgressive))
			hasFrame = true
		case marker == markerEXIF && h.orientation == 0 && bytes.HasPrefix(body, []byte(exifPrefix)):
			h.orientation = exifOrientation(body)
		}
		rest = rest[end:]
	}
	return h
}

// jpegCost returns the bytes that a pixel takes, going by the frame's header.
func jpegCost(frame []byte, isProgressive bool) float64 {
	const componentsAt, componentBytes, coefficientBytes, copyBytes = 6, 3, 4, 4
	components, blocks, widest, tallest := 0, 0, 1, 1
	for at := componentsAt; at+componentBytes <= len(frame); at += componentBytes {
		across, down := int(frame[at+1]>>4), int(frame[at+1]&0xf)
		components++
		blocks += across * down
		widest, tallest = max(widest, across), max(tallest, down)
	}
	samples := float64(blocks) / float64(widest*tallest)
	cost := samples
	if isProgressive {
		cost += coefficientBytes * samples
	}
	// CMYK and RGB are converted into a copy. RGB has no other sign that is sure, but is never subsampled.
	if components > 1 && samples >= 3 {
		cost += copyBytes
	}
	return cost
}

// exifOrientation returns 0 if the data gives none.
func exifOrientation(exif []byte) int {
	const tiffHeader, entryBytes, orientationTag = 8, 12, 0x0112
	tiff := bytes.TrimPrefix(exif, []byte(exifPrefix))
	if len(tiff) < tiffHeader {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	start := int64(order.Uint32(tiff[4:]))
	if start+2 > int64(len(tiff)) {
		return 0
	}
	entries := tiff[start+2:]
	for range min(int(order.Uint16(tiff[start:])), len(entries)/entryBytes) {
		value := int(order.Uint16(entries[8:]))
		if order.Uint16(entries) == orientationTag && value < len(turns) {
			return value
		}
		entries = entries[entryBytes:]
	}
	return 0
}
