package server

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"prism/chat"
	"prism/model"
)

// The values of the Options that are left zero.
const (
	DefaultParallel      = 4
	DefaultQueue         = 32
	DefaultKeepAlive     = 10 * time.Second
	DefaultClientTimeout = 30 * time.Second
	DefaultDrain         = 2 * time.Minute
	DefaultKeepLoaded    = 30 * time.Minute
)

// Options configures a Server. The zero value serves this machine only.
type Options struct {
	// Name is the id in replies of a server's only model. Requests may then name any model.
	Name string
	// APIKey, if set, must be sent as a bearer token to every route but /health. Without one, only requests
	// from this machine to a loopback address or to localhost are served.
	APIKey string
	// APIKeys are more keys, each as good as APIKey. No state passes from one key to another.
	APIKeys []string
	// AllowOrigins are the origins, such as "http://localhost:3000", whose web pages may use the server.
	// They need the key like any other client.
	AllowOrigins []string
	// SingleUser says that those who share a key, or this machine, may learn each other's prompts. State is
	// then reused to the token, and not only up to the end of a whole message.
	SingleUser bool

	// Parallel is how many replies are generated at once.
	Parallel int
	// Queue is how many more requests may wait. Negative means none.
	Queue int
	// Session configures the session of each request, its context size for one. The server divides its
	// Scope further, by key and salt.
	Session model.SessionOptions
	// Defaults apply where a request says nothing: its Thinking, Effort, ReasoningBudget, Sampling,
	// MaxTokens, Stop and TemplateArgs.
	Defaults chat.Options

	// Load configures the models that the server opens itself, from Sources. Its MemoryBytes is the budget
	// for all of them together.
	Load model.Options
	// Vision configures their projectors.
	Vision model.VisionOptions
	// KeepLoaded is how long one of them stays in memory unused. Negative means until its room is needed.
	KeepLoaded time.Duration

	// KeepAlive is how often a stream with nothing to say sends its protocol's sign of life.
	KeepAlive time.Duration
	// ClientTimeout is how long a client may take to send its request, or to accept a piece of the reply.
	ClientTimeout time.Duration
	// Drain is how long Serve waits for requests in progress once its context ends.
	Drain time.Duration

	// Logger gets a line for each request, without its text or its key. Nil logs nothing.
	Logger *slog.Logger
}

// withDefaults checks the options and fills in those that are left zero.
func (o Options) withDefaults() (Options, error) {
	if o.Parallel < 0 {
		return o, fmt.Errorf("the number of parallel requests is %d, and must be at least 1", o.Parallel)
	}
	if err := o.Defaults.Validate(); err != nil {
		return o, err
	}
	o.Name = cmp.Or(o.Name, "prism")
	o.Parallel = cmp.Or(o.Parallel, DefaultParallel)
	o.Queue = max(cmp.Or(o.Queue, DefaultQueue), 0)
	o.KeepAlive = cmp.Or(o.KeepAlive, DefaultKeepAlive)
	o.ClientTimeout = cmp.Or(o.ClientTimeout, DefaultClientTimeout)
	o.Drain = cmp.Or(o.Drain, DefaultDrain)
	o.KeepLoaded = cmp.Or(o.KeepLoaded, DefaultKeepLoaded)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return o, nil
}
