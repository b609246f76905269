package agent

import (
	"context"
	"fmt"

	"github.com/parse-mcp/caddy-parse-mcp/internal/load"
)

const (
	// maxImageBytes is for all of a result's images, which in base64 then stay within MaxResultBytes.
	maxImageBytes = MaxResultBytes / 4 * 3
	// imageCopies is how many times its length an image takes: itself, and its base64 in a growing buffer.
	imageCopies = 4
)

// Image is a picture that goes beside a result's text.
type Image struct {
	// MIMEType is image/png or image/jpeg, which every host takes.
	MIMEType string
	Data     []byte
}

// AttachImage adds a picture to the result of a tool that reads. It reaches [Request.OnImage] only if
// the result passes every gate. Screening cannot read it, so any text that is drawn in it from the
// app's data belongs in the result too. A result's images may take 3 MB together.
func (c *Call) AttachImage(ctx context.Context, image Image) error {
	total := len(image.Data)
	for _, attached := range c.images {
		total += len(attached.Data)
	}
	if total > maxImageBytes {
		return fmt.Errorf("the images of %s take %d bytes, and the most is %d", c.tool.Name, total, maxImageBytes)
	}
	if err := load.Keep(ctx, load.Rows, imageCopies*len(image.Data)); err != nil {
		return err
	}
	c.images = append(c.images, image)
	return nil
}

func (c *Call) deliverImages() {
	if c.request.OnImage == nil {
		return
	}
	for _, image := range c.images {
		c.request.OnImage(image)
	}
}
