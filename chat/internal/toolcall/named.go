package toolcall

import (
	"cmp"

	"prism/sample"
)

// A namedForm writes a call as a bare name and then JSON, as the later Mistral models and DeepSeek's do:
//
//	opening NAME [beforeID ID] beforeArguments {"KEY": VALUE} closing
type namedForm struct{ opening, beforeID, beforeArguments, closing string }

// writtenID stands where a form has an id. A reply's ids are not kept, since models repeat them.
const writtenID = "call00001"

func (f namedForm) start() string { return f.opening }

func (f namedForm) texts() []string {
	return []string{f.opening, f.beforeID, f.beforeArguments, f.closing}
}

func (f namedForm) afterName() string {
	if f.beforeID == "" {
		return f.beforeArguments
	}
	return f.beforeID + writtenID + f.beforeArguments
}

func (f namedForm) write(call Call) string {
	return f.opening + call.Name + f.afterName() + call.Arguments + f.closing
}

func (f namedForm) grammar(b *builder, tool Tool) *sample.Grammar {
	return sample.Sequence(
		b.literal(f.opening), sample.Text(tool.Name), b.literal(f.afterName()),
		b.arguments(tool), b.literal(f.closing),
	)
}

func (f namedForm) read(r *Reader) bool {
	r.acceptTag(f.opening)
	if !r.setName(r.takeWord(cmp.Or(f.beforeID, f.beforeArguments))) {
		return false
	}
	r.commit()
	if r.acceptVisible(f.beforeID) {
		r.takeWord(f.beforeArguments)
	}
	introduced := r.acceptTag(f.beforeArguments)
	if !r.sees("{") || !r.readArguments() {
		return false
	}
	closed := r.acceptTag(f.closing)
	r.call.slipped = !introduced || !closed
	return true
}
