package pages

import "html/template"

var downloadSignInTemplate = inLayout("download_sign_in.html")

// DownloadSignIn comes before a download. It says nothing of the file, since anyone may hold its link.
type DownloadSignIn struct {
	Form Form
}

func (DownloadSignIn) title() string                { return "Sign in to download" }
func (DownloadSignIn) template() *template.Template { return downloadSignInTemplate }
