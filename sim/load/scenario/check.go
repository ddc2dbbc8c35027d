package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"
	"github.com/tidwall/gjson"

	"github.com/simdc/deviceflow/sim/load/protos"
	"github.com/simdc/deviceflow/sim/load/target"
	"github.com/simdc/deviceflow/sim/load/template"
)

// A check is a condition on an answer. A nil check always holds.
type check struct {
	program *vm.Program
	isFalse error
	// names are the variables that the condition uses, and paths are the fields that it takes from json.
	names map[string]bool
	paths []string
}

// variables are what a check can use. A status is a number in HTTP, and a name in the other protocols.
type variables[Status int | string] struct {
	Status  Status            `expr:"status"`
	JSON    any               `expr:"json"`
	Body    string            `expr:"body"`
	Headers map[string]string `expr:"headers"`
	Device  string            `expr:"device"`
	Data    map[string]string `expr:"data"`
	Kept    map[string]string `expr:"kept"`
}

func compileCheck(source string, protocol target.Protocol, scope template.Scope) (_ *check, err error) {
	if source == "" {
		return nil, nil
	}
	c := &check{isFalse: fmt.Errorf("the check is false: %s", source), names: map[string]bool{}}
	reader := &checkReader{check: c, protocol: protocol, scope: scope}
	var env any = variables[string]{}
	if protocol == target.HTTP {
		env = variables[int]{}
	}
	c.program, err = expr.Compile(source, expr.Env(env), expr.AsBool(), expr.Patch(reader), expr.Function(textFunction, spell))
	if fault, ok := errors.AsType[*file.Error](err); ok {
		err = fmt.Errorf("%s, at character %d; a check can use status, json, body, headers, device, data and kept",
			fault.Message, fault.Column+1)
	}
	hasBody := protocol != target.MQTT
	if !hasBody && (c.uses("json") || c.uses("body")) || c.uses("headers") && (!hasBody || protocol == target.WebSocket) {
		err = fmt.Errorf("an answer in %s does not have all that this asks for", protocol)
	}
	return c, cmp.Or(reader.err, err)
}

func (c *check) uses(name string) bool { return c != nil && c.names[name] }

// checkPaths refuses a field that a method's answer does not have. The method may be nil.
func (c *check) checkPaths(method *protos.Method) error {
	if c == nil || method == nil {
		return nil
	}
	for _, path := range c.paths {
		if _, err := method.AnswerPath(path); err != nil {
			return err
		}
	}
	return nil
}

// run returns an error unless the check holds.
func (c *check) run(r *reading, scope template.Scope, v *template.Visit) error {
	switch {
	case c == nil:
		return nil
	case r.target.Protocol == target.HTTP:
		return runCheck(c, r.answer.HTTP, r, scope, v)
	}
	return runCheck(c, r.answer.Status, r, scope, v)
}

func runCheck[Status int | string](c *check, status Status, r *reading, scope template.Scope, v *template.Visit) (err error) {
	env := variables[Status]{Status: status, Device: v.Device}
	if env.Body, env.JSON, err = c.readBody(r); err != nil {
		return err
	}
	if c.uses("headers") {
		env.Headers = map[string]string{}
		for name, value := range r.answer.Head.Fields() {
			env.Headers[strings.ToLower(string(name))] = string(value)
		}
	}
	if c.uses("data") {
		env.Data = template.ByName(scope.Columns, v.Row)
	}
	if c.uses("kept") {
		env.Kept = template.ByName(scope.Kept, v.Kept)
	}

	holds, err := expr.Run(c.program, env)
	if fault, ok := errors.AsType[*file.Error](err); ok { // Mostly the answer lacks a field.
		return fmt.Errorf("%w (%s)", c.isFalse, fault.Message)
	}
	if holds != true {
		return c.isFalse
	}
	return nil
}

func (c *check) readBody(r *reading) (text string, value any, _ error) {
	if !c.uses("json") && !c.uses("body") {
		return "", nil, nil
	}
	body, err := r.body()
	switch {
	case err != nil || !c.uses("json"):
	case r.target.Protocol == target.GRPC:
		value = r.target.Method.AnswerValue(body)
	case gjson.ValidBytes(body):
		value = gjson.ParseBytes(body).Value()
	}
	if c.uses("body") {
		text = string(body)
	}
	return text, value, err
}

// A checkReader goes through a condition from the inside out. It notes what the condition uses, refuses names that can never
// fit, and makes comparisons mean what they seem to.
type checkReader struct {
	*check
	protocol target.Protocol
	scope    template.Scope
	err      error
}

// Visit implements [ast.Visitor].
func (c *checkReader) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.IdentifierNode:
		c.names[n.Value] = true
	case *ast.MemberNode:
		c.member(n)
	case *ast.BinaryNode:
		isEquality := n.Operator == "==" || n.Operator == "!="
		switch list, isList := n.Right.(*ast.ArrayNode); {
		case n.Left.String() == "status" && isList:
			for i := range list.Nodes {
				c.status(&list.Nodes[i])
			}
		case n.Left.String() == "status" && isEquality:
			c.status(&n.Right)
		case isEquality && (isText(n.Left) || isText(n.Right)):
			n.Left, n.Right = asText(n.Left), asText(n.Right)
		}
	}
}

// pathOf returns the names in a node such as json.model.version, or nil if it is anything else.
func pathOf(node ast.Node) []string {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return []string{n.Value}
	case *ast.MemberNode:
		if name, ok := n.Property.(*ast.StringNode); ok && pathOf(n.Node) != nil {
			return append(pathOf(n.Node), name.Value)
		}
	}
	return nil
}

func (c *checkReader) member(n *ast.MemberNode) {
	switch path := pathOf(n); {
	case path == nil:
	case path[0] == "json":
		c.paths = append(c.paths, strings.Join(path[1:], "."))
	case path[0] == "headers":
		n.Property = &ast.StringNode{Value: strings.ToLower(path[len(path)-1])}
	case path[0] == "data" && !slices.Contains(c.scope.Columns, path[1]):
		c.err = fmt.Errorf("the table of devices has no column %.40q", path[1])
	case path[0] == "kept" && !slices.Contains(c.scope.Kept, path[1]):
		c.err = fmt.Errorf("no earlier step keeps %.40q", path[1])
	}
}

// status checks a word that the status is compared with. In HTTP it makes a number of "200" and of "OK".
func (c *checkReader) status(node *ast.Node) {
	word, ok := (*node).(*ast.StringNode)
	if !ok {
		return
	}
	number, err := strconv.Atoi(word.Value)
	switch {
	case c.protocol == target.HTTP && word.Value == target.StatusOK:
		ast.Patch(node, &ast.IntegerNode{Value: http.StatusOK})
	case c.protocol == target.HTTP && err == nil:
		ast.Patch(node, &ast.IntegerNode{Value: number})
	case c.protocol == target.HTTP || !target.IsStatus(word.Value) && (err != nil || c.protocol != target.WebSocket):
		c.err = fmt.Errorf("%.40q is no status of %s", word.Value, c.protocol)
	}
}

// isText reports whether a node is a name, a cell, a header or a kept value. Those are text even if they hold a number.
func isText(node ast.Node) bool {
	path := pathOf(node)
	return path != nil && slices.Contains([]string{"device", "data", "kept", "headers"}, path[0])
}

func asText(node ast.Node) ast.Node {
	return &ast.CallNode{Callee: &ast.IdentifierNode{Value: textFunction}, Arguments: []ast.Node{node}}
}

// textFunction names the function that spells a value as a kept one is spelt.
const textFunction = "_text"

func spell(arguments ...any) (any, error) {
	switch value := arguments[0].(type) {
	case nil:
		return "", nil
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64), nil
	}
	return fmt.Sprint(arguments[0]), nil
}
