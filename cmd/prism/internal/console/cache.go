package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"prism/chat"
	"prism/internal/atomicfile"
	"prism/model"
)

// CheckCacheFile refuses a path, if there is one, that neither holds a file nor can be given one.
func CheckCacheFile(path string) error {
	if path == "" {
		return nil
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return checkWritable(path)
	case err == nil && !info.Mode().IsRegular():
		return fmt.Errorf("the prompt cache %s is a folder, pipe or device; name a file", path)
	}
	return err
}

// checkWritable begins to write a file and gives up, which leaves it as it was.
func checkWritable(path string) error {
	reached := errors.New("the file can be written")
	err := atomicfile.WritePrivate(path, func(io.Writer) error { return reached })
	if errors.Is(err, reached) {
		return nil
	}
	return err
}

// cachePlan is what a run would like the cache file to hold.
type cachePlan struct {
	tokens []int32
	images []*model.Image // for the placeholders among them, which all come before the question
	// lasting is how many of them come before the question, and so will serve the next one too.
	lasting     int
	hasDocument bool
}

// planCache takes a prompt and its request.
func (r *Runner) planCache(
	ctx context.Context, assistant *chat.Assistant, prompt Prompt, request *chat.Request,
) (cachePlan, error) {
	tokens := request.Tokens()
	plan := cachePlan{
		tokens:      tokens,
		images:      request.Images(),
		lasting:     len(tokens),
		hasDocument: prompt.Document != "" || len(prompt.Images) > 0,
	}
	if prompt.Question == "" || (prompt.System == "" && !plan.hasDocument) {
		return plan, nil
	}
	// Only the template knows where the question begins: there the tokens part from those with another.
	if strings.HasPrefix(prompt.Question, "~") {
		prompt.Question = "?"
	} else {
		prompt.Question = "~"
	}
	other, err := r.prepare(ctx, assistant, prompt)
	if err != nil {
		return plan, err
	}
	plan.lasting = sharedLength(tokens, other.Tokens())
	if r.Model.Info().DeltaNet != (model.DeltaNet{}) {
		// Recurrent state cannot be cut back later, so it is saved where the next question will depart.
		plan.tokens = tokens[:plan.lasting]
	}
	return plan, nil
}

// cacheSystemPrompt uses the cache file for a chat, whose questions are not known yet.
func (r *Runner) cacheSystemPrompt(ctx context.Context, assistant *chat.Assistant, system string) error {
	prompt := Prompt{System: system, Question: "?"}
	request, err := r.prepare(ctx, assistant, prompt)
	if err != nil {
		return err
	}
	plan, err := r.planCache(ctx, assistant, prompt, request)
	if err != nil {
		return err
	}
	if system == "" {
		plan.lasting = 0
	}
	plan.tokens = plan.tokens[:plan.lasting]
	return r.useCache(ctx, plan)
}

func sharedLength(a, b []int32) int {
	shared := 0
	for shared < min(len(a), len(b)) && a[shared] == b[shared] {
		shared++
	}
	return shared
}

// startAlike reports whether one list of images begins with the other.
func startAlike(a, b []*model.Image) bool {
	count := min(len(a), len(b))
	return slices.EqualFunc(a[:count], b[:count], (*model.Image).Equal)
}

// isEmptyFile recognises a file that was only made to reserve a name, as mktemp does.
func isEmptyFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Size() == 0
}

// useCache loads the cache file, and brings it up to the plan unless that would lose a document's state.
// Later sessions find the state in the model's prefix cache.
func (r *Runner) useCache(ctx context.Context, plan cachePlan) error {
	session, err := r.Model.NewSession(r.Sessions)
	if err != nil {
		return err
	}
	defer func() { _ = session.Close() }()

	started := time.Now()
	recomputed, err := session.LoadWithProgress(ctx, r.CacheFile, r.Printer.Progress)
	r.Printer.endLine()
	_, beyondContext := errors.AsType[*model.ContextError](err)
	isAnothers := beyondContext || errors.Is(err, model.ErrNoProjector) // it cannot be this prompt's
	isNew := errors.Is(err, fs.ErrNotExist) || isEmptyFile(r.CacheFile)
	if err != nil && !isNew && !isAnothers {
		return err
	}
	saved, savedImages, err := session.Prompt()
	if err != nil {
		return err
	}
	if recomputed {
		r.Printer.remark("prompt cache: made with other arithmetic or an earlier release; computed again, %s",
			describePrompt(session.Len(), 0, time.Since(started)))
	}

	shared := 0
	if startAlike(savedImages, plan.images) {
		shared = sharedLength(saved, plan.tokens)
	}
	losesNothing := shared == len(saved) && !isAnothers
	// Only a dense model's plan goes beyond the lasting part. Writing that again would gain next to nothing.
	onlyQuestionDiffers := shared >= plan.lasting && len(plan.tokens) > plan.lasting && !losesNothing
	switch {
	case len(plan.tokens) == 0 || losesNothing && shared == len(plan.tokens) || onlyQuestionDiffers:
	case losesNothing || plan.hasDocument:
		return r.saveCache(ctx, session, plan)
	default:
		r.Printer.remark("prompt cache: left as it is; only a run with -f, --image or piped text replaces it")
	}
	if recomputed {
		return r.renewCache(ctx, session)
	}
	return nil
}

func (r *Runner) saveCache(ctx context.Context, session *model.Session, plan cachePlan) error {
	if err := checkWritable(r.CacheFile); err != nil {
		return err
	}
	request := model.Request{
		Prompt:        plan.tokens,
		Images:        plan.images,
		Boundaries:    []int{len(plan.tokens)},
		Progress:      r.Printer.Progress,
		ImageProgress: r.Printer.imageProgress,
	}
	usage, err := session.Prefill(ctx, request)
	r.Printer.endLine()
	if err != nil {
		return err
	}
	if err := session.Save(ctx, r.CacheFile); err != nil {
		return err
	}
	r.Printer.remark("prompt cache: saved %s",
		describePrompt(usage.PromptTokens, usage.CachedTokens, usage.PrefillTime))
	return nil
}

// renewCache saves state that had to be computed again, so that the next run need not. A file that may only
// be read has still served this run.
func (r *Runner) renewCache(ctx context.Context, session *model.Session) error {
	if err := checkWritable(r.CacheFile); err != nil {
		r.Printer.Note("prompt cache: not saved anew: %v", err)
		return nil
	}
	return session.Save(ctx, r.CacheFile)
}
