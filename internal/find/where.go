package find

import (
	"context"
	"errors"
	"fmt"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/podtape/podtape/internal/kubejson"
)

const (
	maxExpressionLength = 4096
	// maxCost bounds one evaluation, in CEL's units: about one for each step.
	maxCost = 100_000
)

// ErrTooCostly means that a CEL expression passed its cost limit on some pod.
var ErrTooCostly = fmt.Errorf("the where expression takes more than %d steps for one pod", maxCost)

type expression struct {
	program cel.Program
	// An expression that fails, as on a missing field, does not match. If it
	// never does anything else, it is probably mistyped.
	worked  bool
	failure error
}

func compileExpression(text string) (*expression, error) {
	environment, err := cel.NewEnv(
		cel.Variable("pod", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("labels", cel.MapType(cel.StringType, cel.StringType)),
		cel.Variable("name", cel.StringType), cel.Variable("node", cel.StringType),
		cel.Variable("phase", cel.StringType), cel.Variable("status", cel.StringType),
		cel.Variable("ready", cel.BoolType), cel.Variable("restarts", cel.IntType),
		cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), ext.Strings(),
		cel.ParserExpressionSizeLimit(maxExpressionLength))
	if err != nil {
		return nil, err
	}
	tree, issues := environment.Compile(text)
	if issues.Err() != nil {
		return nil, fmt.Errorf("bad where expression (it may use pod, name, labels, node, phase, status, ready and restarts):\n%w", issues.Err())
	}
	if result := tree.OutputType(); !result.IsExactType(cel.BoolType) && !result.IsExactType(cel.DynType) {
		return nil, fmt.Errorf("the where expression gives %s, not true or false", result)
	}
	program, err := environment.Program(tree, cel.CostLimit(maxCost), cel.InterruptCheckFrequency(100))
	return &expression{program: program}, err
}

func (e *expression) holds(ctx context.Context, v version) (bool, error) {
	columns := v.Columns()
	result, _, err := e.program.ContextEval(ctx, map[string]any{
		"name": v.name, "node": v.Node, "phase": v.Phase, "status": columns.Status,
		"ready": v.Condition("Ready").True(), "restarts": columns.Restarts,
		// CEL calls these only if the expression needs them.
		"labels": func() any { return kubejson.Labels(v.object) },
		"pod": func() any {
			var tree map[string]any
			_ = kjson.Unmarshal(v.object, &tree) // The store holds only valid objects.
			return tree
		},
	})
	if stopped := (interpreter.EvalCancelledError{}); errors.As(err, &stopped) && stopped.Cause == interpreter.CostLimitExceeded {
		return false, ErrTooCostly
	}
	if err == nil {
		if matched, isBool := result.Value().(bool); isBool {
			e.worked = true
			return matched, nil
		}
		err = fmt.Errorf("it gives %s, not true or false", result.Type().TypeName())
	}
	e.failure = err
	return false, ctx.Err()
}
