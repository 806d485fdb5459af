//go:build unix

package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/creack/pty"
	"github.com/hinshun/vt10x"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/term"
)

// echoVariable makes the test binary a program that prints each message that an Editor reads.
const echoVariable = "PRISM_TEST_ECHO"

func TestMain(m *testing.M) {
	if os.Getenv(echoVariable) == "" {
		os.Exit(m.Run())
	}
	if err := echo(); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func echo() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	editor, err := NewEditor("/retry", "/help")
	if err != nil {
		return err
	}
	for {
		message, err := editor.Read(ctx)
		switch {
		case errors.Is(err, io.EOF):
			return editor.Close()
		case errors.Is(err, ErrInterrupt):
			fmt.Println("interrupted")
		case err != nil:
			return err
		default:
			fmt.Printf("got %q\n", message)
		}
	}
}

const (
	columns = 40
	rows    = 8

	up         = "\x1b[A"
	left       = "\x1b[D"
	shiftF3    = "\x1b[1;2R"
	backspace  = "\x7f"
	ctrlA      = "\x01"
	ctrlC      = "\x03"
	ctrlD      = "\x04"
	ctrlE      = "\x05"
	ctrlR      = "\x12"
	ctrlW      = "\x17"
	pasteStart = "\x1b[200~"
	pasteEnd   = "\x1b[201~"
)

// A log collects what a program writes.
type log struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *log) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// A session is the echo program on a pseudo-terminal that answers no queries.
type session struct {
	*testing.T
	program  *exec.Cmd
	keyboard *os.File
	device   *os.File // the program's end
	cooked   *term.State
	drawn    log
	seen     int // how much of drawn earlier calls of await have passed
}

// start runs the program up to its prompt. Its output goes to stdout, or if that is nil to the terminal.
func start(t *testing.T, stdout io.Writer) *session {
	keyboard, device, err := pty.Open()
	require.NoError(t, err)
	require.NoError(t, pty.Setsize(device, &pty.Winsize{Rows: rows, Cols: columns}))
	s := &session{T: t, keyboard: keyboard, device: device}
	s.cooked = s.mode()
	go func() { _, _ = io.Copy(&s.drawn, keyboard) }()

	s.program = exec.CommandContext(t.Context(), os.Args[0])
	s.program.Env = append(os.Environ(), echoVariable+"=1", "TERM=xterm", "INPUTRC="+os.DevNull)
	s.program.Stdin = device
	s.program.Stdout = device
	s.program.Stderr = device
	if stdout != nil {
		s.program.Stdout = stdout
	}
	require.NoError(t, s.program.Start())
	t.Cleanup(func() {
		_ = s.program.Wait()
		_ = device.Close()
		_ = keyboard.Close()
	})
	s.await(">>> ")
	return s
}

func (s *session) mode() *term.State {
	state, err := term.GetState(int(s.device.Fd()))
	require.NoError(s, err)
	return state
}

func (s *session) press(keys string) {
	_, err := io.WriteString(s.keyboard, keys)
	require.NoError(s, err)
}

func (s *session) eventually(check func(*assert.CollectT)) {
	s.Helper()
	require.EventuallyWithT(s, check, time.Minute, 2*time.Millisecond)
}

func (s *session) await(text string) {
	s.Helper()
	s.eventually(func(c *assert.CollectT) { assert.Contains(c, s.drawn.String()[s.seen:], text) })
	s.seen += strings.Index(s.drawn.String()[s.seen:], text) + len(text)
}

// send presses keys, and waits for the message and the next prompt.
func (s *session) send(keys, want string) {
	s.Helper()
	s.press(keys)
	s.await(fmt.Sprintf("got %q", want))
	s.await(">>> ")
}

// shows waits until the screen ends in these rows.
func (s *session) shows(want ...string) {
	s.Helper()
	s.eventually(func(c *assert.CollectT) {
		screen := vt10x.New(vt10x.WithSize(columns, rows))
		_, _ = io.WriteString(screen, s.drawn.String())
		var lines []string
		for line := range strings.Lines(strings.TrimRight(screen.String(), " \n")) {
			lines = append(lines, strings.TrimRight(line, " \n"))
		}
		assert.Equal(c, want, lines[max(len(lines)-len(want), 0):])
	})
}

func (s *session) requireCleanExit() {
	require.NoError(s, s.program.Wait())
	s.await(bracketPastesOff)
	require.Equal(s, s.cooked, s.mode())
}

func TestEditingAndHistory(t *testing.T) {
	s := start(t, nil)
	s.send("one twx"+backspace+"o three"+ctrlW+ctrlA+"> "+ctrlE+"!\r", "> one two !")
	s.send("ac"+left+"b\r", "abc")
	s.send(up+up+"?\r", "> one two !?")
	s.send(ctrlR+"bc\r", "abc")
	s.send("/re\t\r", "/retry")
	s.send("a"+shiftF3+"b\r\n", "ab")
	s.send(`"""one`+"\r\r"+`  two"""`+"\r", "one\n\n  two")
}

func TestEveryScriptIsTypedWhole(t *testing.T) {
	s := start(t, nil)
	for _, text := range []string{"é ß e\u0301", "नमस्ते", "👩\u200d💻 🇯🇵", strings.Repeat("漢", 400)} {
		s.send(text+"\r", text)
	}
	s.send("ab"+left+left+"漢字"+backspace+"語\r", "漢語ab")
}

func TestCharactersAreReadWhole(t *testing.T) {
	source := iotest.OneByteReader(strings.NewReader("a🦙é"))
	for _, want := range []string{"a", "🦙", "é"} {
		keys, err := readCharacters(source, 16)
		require.NoError(t, err)
		assert.Equal(t, want, string(keys))
	}
}

func TestAPasteIsOneMessage(t *testing.T) {
	s := start(t, nil)
	s.press("fix " + pasteStart + "a~\r\tb\r\nc\r" + pasteEnd + pasteStart + " now" + pasteEnd)
	s.shows(">>> fix [paste 1: 3 lines] now")
	s.send("\r", "fix a~\n\tb\nc\n now")
	s.send(up+"\r", "fix a~\n\tb\nc\n now")

	long := strings.Repeat("長い line\n", 5000)
	s.send(pasteStart+long+pasteEnd+"\r", long)
	assert.NotContains(t, s.drawn.String(), bracketPastesOff, "a paste during a reply must be bracketed too")
}

func TestTheBottomOfTheScreenKeepsWhatWasPrinted(t *testing.T) {
	s := start(t, nil)
	for range rows {
		s.send("hi\r", "hi")
	}
	fill := strings.Repeat("x", columns-len(">>> "))
	s.press(fill)
	s.shows(">>> hi", `got "hi"`, ">>> "+fill)
	s.press("yz" + ctrlA + "a")
	s.shows(">>> hi", `got "hi"`, ">>> a"+fill[1:], "xyz")
	s.press(ctrlE + ctrlW + "b\r")
	s.shows(`got "hi"`, ">>> b", `got "b"`, ">>>")
}

func TestCtrlCDropsTheLineAndCtrlDLeaves(t *testing.T) {
	s := start(t, nil)
	s.press("never mind" + ctrlC)
	s.await("interrupted")
	s.await(">>> ")
	s.send("ab"+left+ctrlD+"\r", "a")
	s.press(ctrlD)
	s.requireCleanExit()
}

func TestTheEndOfTheContextRestoresTheTerminal(t *testing.T) {
	s := start(t, nil)
	require.NotEqual(t, s.cooked, s.mode())
	require.NoError(t, s.program.Process.Signal(syscall.SIGTERM))
	s.requireCleanExit()
}

func TestRedirectedOutputHoldsNothingOfTheEditor(t *testing.T) {
	var stdout log
	s := start(t, &stdout)
	s.press("ac" + left + "b")
	s.shows(">>> abc")
	s.press("\r")
	s.shows(">>> abc", ">>>")
	s.press(ctrlD)
	s.requireCleanExit()
	assert.Equal(t, "got \"abc\"\n", stdout.String())
}
