package cli

// Reading the file that describes triggers.

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/levee/levee/leveesql"
)

const (
	maxDescription = 1 << 20
	// No valid description comes near these. The YAML library compares each field of a mapping with every other.
	maxFields = 16
	maxLevels = 32
	// maxMistakes is how many are described. The others are only counted.
	maxMistakes = 5
)

func (a *app) readTriggers(path string) ([]leveesql.Trigger, error) {
	input, done, err := a.open(path)
	if err != nil {
		return nil, err
	}
	defer done()
	triggers, err := decodeTriggers(input)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return triggers, nil
}

// decodeTriggers refuses whatever it would otherwise pass over, since that would be a change nobody hears of.
func decodeTriggers(r io.Reader) (triggers []leveesql.Trigger, err error) {
	text, err := io.ReadAll(io.LimitReader(r, maxDescription+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxDescription {
		return nil, fmt.Errorf("it is larger than %s", size(maxDescription))
	}
	if json.Valid(bytes.TrimPrefix(text, []byte("\ufeff"))) {
		text = jsonEscape.ReplaceAllFunc(text, yamlEscape)
	}
	room := maxDescription
	err = eachDocument(text, func(document yaml.Node) error { return checkNode(&document, 0, &room) })
	if err == nil { // from the text again, since a Node decodes without noticing unknown fields
		err = eachDocument(text, func(more []leveesql.Trigger) error {
			triggers = append(triggers, more...)
			return nil
		})
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nIt must be a list of tables, as 'levee triggers --help' shows", err)
	}
	if len(triggers) == 0 {
		return nil, errors.New("it describes no table")
	}
	return triggers, nil
}

var jsonEscape = regexp.MustCompile(`\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\.`)

// yamlEscape rewrites the two escapes of JSON that the YAML library lacks: a slash, and a surrogate pair.
func yamlEscape(escape []byte) []byte {
	var character string
	if string(escape) != `\/` && len(escape) == 2 || json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &character) != nil {
		return escape
	}
	return fmt.Appendf(nil, `\U%08x`, []rune(character)[0])
}

func eachDocument[T any](text []byte, visit func(T) error) error {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	for {
		var document T
		err := decoder.Decode(&document)
		if all, ok := errors.AsType[*yaml.TypeError](err); ok && len(all.Errors) > maxMistakes {
			all.Errors = append(all.Errors[:maxMistakes], fmt.Sprintf("and %d more", len(all.Errors)-maxMistakes))
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit(document)
		}
		if err != nil {
			return err
		}
	}
}

// checkNode refuses what the YAML library would drop in silence or spend too much on.
// It takes the node's size, with its aliases written out, from room.
func checkNode(n *yaml.Node, level int, room *int) error {
	switch *room -= max(len(n.Value), 1); {
	case *room < 0:
		return fmt.Errorf("with its aliases written out it is larger than %s", size(maxDescription))
	case level > maxLevels:
		return fmt.Errorf("line %d: it is nested more than %d levels deep", n.Line, maxLevels)
	case n.Kind == yaml.MappingNode && len(n.Content) > 2*maxFields:
		return fmt.Errorf("line %d: %d fields are more than any part of a description has", n.Line, len(n.Content)/2)
	case n.Kind == yaml.AliasNode:
		return checkNode(n.Alias, level+1, room)
	}
	for i, child := range n.Content {
		isItemOrName := n.Kind == yaml.SequenceNode || n.Kind == yaml.MappingNode && i%2 == 0
		if isItemOrName && child.ShortTag() == "!!null" {
			return fmt.Errorf("line %d: an item is empty or null; if that is a name, put it in quotes", child.Line)
		}
		if err := checkNode(child, level+1, room); err != nil {
			return err
		}
	}
	return nil
}
