package pages

import "html/template"

var (
	consentTemplate      = inLayout("consent.html")
	secondFactorTemplate = inLayout("second_factor.html")
	noticeTemplate       = inLayout("notice.html")
)

// Consent asks whether a client may use a person's account, and signs them in if need be.
type Consent struct {
	Form Form
	// Client is what the client calls itself, and Publisher the host that vouches for that, if any.
	Client, Publisher string
	Destination       Destination
	// OffersWrite shows the choice to allow changes, and WriteChosen ticks it.
	OffersWrite, WriteChosen bool
}

func (Consent) title() string                { return "Connect an application" }
func (Consent) template() *template.Template { return consentTemplate }

// A Destination tells a person where access goes.
type Destination struct {
	Address string
	// OnDevice means that any program on the person's device could be the one that listens there.
	OnDevice bool
}

// SecondFactor asks for a one-time code.
type SecondFactor struct {
	Form Form
	// Texted means that the code went out by SMS, and can be sent again.
	Texted bool
	// CanCancel means that there is a client to go back to.
	CanCancel bool
}

func (SecondFactor) title() string                { return "Enter your code" }
func (SecondFactor) template() *template.Template { return secondFactorTemplate }

// Notice is a page with no form.
type Notice struct {
	Title string `json:"title"`
	Text  string `json:"text"`
	// Back, if set, offers to take the news to a client.
	Back *Link `json:"-"`
	// Next, if set, is the page of ours to go on with.
	Next *Next `json:"next,omitempty"`
}

// Next is a link that looks like a button.
type Next struct {
	URL  string `json:"url"`
	Text string `json:"text"`
}

func (n Notice) title() string              { return n.Title }
func (Notice) template() *template.Template { return noticeTemplate }

// A Link leads to a client.
type Link struct {
	// URL may have an application's own scheme, so it is not filtered. The caller must check it.
	URL         template.URL
	Destination Destination
}
