package helpdesk

// topic is an area of the made-up product: its help article, and what customers ask about it.
type topic struct {
	tag, title, article string
	// note is what staff write for each other on such a ticket.
	note     string
	problems []problem
}

type problem struct{ subject, body string }

var topics = []topic{
	{
		tag: "login", title: "Getting back into your account",
		article: "Choose Forgot password on the sign-in page and enter your work address. The link that we send is " +
			"valid for one hour and works once, so use the newest message. After five wrong passwords the " +
			"account is locked for fifteen minutes. If you have lost the phone with your authenticator app, " +
			"sign in with a recovery code, or ask an administrator of your company to reset two-step " +
			"verification.",
		note: "Confirm the caller's identity before resetting anything.",
		problems: []problem{
			{
				"Password reset link has expired",
				"I opened the link the next morning and it says it is no longer valid.",
			},
			{"Locked out after changing phones", "My authenticator app was on the old phone and I cannot get a code."},
			{"Account locked again", "It locks although I am sure that the password is right."},
		},
	},
	{
		tag: "billing", title: "Invoices, refunds and changing your card",
		article: "We charge on the first day of each billing month for the seats that are in use on that day. " +
			"Invoices are under Settings, Billing, where you can also change the card, the postal address and " +
			"the tax number. A failed charge is tried again after three and after seven days. If you were " +
			"charged twice, send us both invoice numbers: the refund reaches the same card within ten working " +
			"days.",
		note: "Refunds above one month's fee need approval from finance.",
		problems: []problem{
			{"Charged twice this month", "Our statement shows two identical charges a day apart."},
			{
				"Tax number missing from invoice",
				"Accounting cannot book the last invoice without our VAT number on it.",
			},
			{"Card was declined", "We replaced the company card and the renewal failed."},
		},
	},
	{
		tag: "export", title: "Exporting your data to a spreadsheet",
		article: "Open any report and choose Export to get a CSV file in UTF-8. Reports of more than 50,000 rows " +
			"are prepared in the background, and we email a download link that lasts for a week. If accented " +
			"letters look wrong, import the file instead of opening it, and pick UTF-8 as the encoding. Times " +
			"are exported in UTC, whichever time zone your profile shows.",
		note: "The export queue is slow on Monday mornings; check it before escalating.",
		problems: []problem{
			{"Export never finishes", "The yearly report has shown a spinner for half an hour."},
			{"Accents are garbled in the CSV", "Names such as Zoë and Müller come out as strange symbols."},
			{"Exported times are two hours off", "The screen says 14:00 and the file says 12:00."},
		},
	},
	{
		tag: "api", title: "API keys, rate limits and webhooks",
		article: "Each API key may make 600 requests a minute. Beyond that the answer is status 429, and the " +
			"Retry-After header says how long to wait. Webhooks must be answered within ten seconds; we retry " +
			"a failed delivery for a day, so use the event id to ignore repeats. To rotate a key without " +
			"downtime, create the new one, deploy it, and only then revoke the old one.",
		note: "Their integration retries without backing off.",
		problems: []problem{
			{"Nightly sync gets 429 errors", "Our import job fails about halfway with Too Many Requests."},
			{"Webhook delivered twice", "We received the same event two times and created a duplicate order."},
			{"API key stopped working", "Every call has returned 401 since a colleague tidied up the keys."},
		},
	},
	{
		tag: "mobile", title: "Working offline in the mobile app",
		article: "The app keeps the last thirty days of your work on the phone, and sends your changes when the " +
			"connection returns. A grey cloud marks an item that has not been sent yet; do not sign out while " +
			"you see one, because signing out erases local data. Photos wait for Wi-Fi unless you allow " +
			"mobile data. If notifications arrive late, exempt the app from battery saving.",
		note: "Ask for the app version; the previous release had a sync bug.",
		problems: []problem{
			{"Changes made offline are missing", "I edited three items on the train and my team cannot see them."},
			{"Notifications arrive hours late", "They all appear at once when I open the app."},
			{"Photos stay in the upload queue", "Text syncs at once, but pictures wait until I am back in the office."},
		},
	},
	{
		tag: "team", title: "Inviting and removing team members",
		article: "Administrators invite people under Settings, Team. An invitation holds a seat until it is " +
			"accepted, or expires after fourteen days. Viewers can read and comment, editors can also change " +
			"things, and only administrators see billing. When someone leaves, deactivate the account instead " +
			"of deleting it: that frees the seat, ends their sessions and lets you hand their work to a " +
			"colleague.",
		note: "Close to their seat limit; tell the account manager.",
		problems: []problem{
			{"Invitation email never arrived", "I have invited our new colleague twice and nothing is in spam."},
			{"Take over a former colleague's projects", "The owner has left and nobody else can edit them."},
			{"No seats left", "The team page says that we are full, but several people on it never joined."},
		},
	},
}

// ownTopics holds the help article that only one company has.
var ownTopics = map[string]topic{
	"acme": {
		tag: "scanners", title: "Pairing a barcode scanner in the warehouse",
		article: "Hold the trigger for five seconds until the light blinks blue, then choose the scanner under " +
			"Settings, Devices. If it beeps three times and shows error E4012, the label is damaged: type the " +
			"number under the stripes instead. Put each scanner back in its cradle at the end of a shift, " +
			"since a charge lasts about nine hours.",
	},
	"globex": {
		tag: "travel", title: "Claiming travel expenses",
		article: "Photograph each receipt for flights, trains, hotels and meals, and attach it to the trip within " +
			"thirty days. Your manager approves the claim, and the money is paid with your next salary. " +
			"Driving your own car is repaid by the kilometre, on form TR-88.",
	},
}
