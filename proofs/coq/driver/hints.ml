(* A certificate's proof, with its variables renumbered, as checker/outward/proved/hints.py writes it. Not trusted. *)

open Proved
open Reader

type float = Float.t  (* not the Interval library's *)

(* A byte for each listed neuron, in each of many rows. *)
type slopes = { neurons : int array; codes : string }

type linear = {
  multipliers : float array;  (* (rows, goals, width), or empty *)
  slopes : slopes;  (* (rows, goals, neurons) *)
  held_count : int;
  held : int array;  (* (rows, held_count) *)
  forces : float array;  (* (rows, goals, held_count) *)
  shallow : bool;
  reuse : bool;
  empty : bool;  (* it shows that the cell is empty, with hints for one goal and no terms *)
}

type affine = {
  term_weights : float array;  (* as [multipliers] *)
  named : int array;  (* the inputs that get symbols *)
  zonotope : bool;
  second_order : bool;
  backward : bool;
  roots : float array;  (* (rows, goals, named, 1 + named), or empty *)
}

type targets = { sides : int array; target_slopes : slopes }

(* What to bound, in order: k stands for the variable k, and −1 − n for the subject of the form n. *)
type script = int array

(* A node that varies only with one variable, through the nodes between. *)
type curve = { result : int; argument : int; between : script }

(* One attempt of a rule with squares: a script, and then a form, with a unit for each member of its basis. *)
type usage = { needs : script; curves : curve list; form : int option; members : int array; member_units : float array }

(* residue = left − right − change, which is 0. The change is slope·difference. *)
type secant = { residue : int; left : int; right : int; slope : int; difference : int; change : int }

(* A term of the obligation, and the scripts that carry bounds to its copy in a relation, and back. *)
type link = { original : int; copy : int; there : script; back : script }

(* Σ weight·product is not negative, and is a negative definite quadratic in the symbols. *)
type products = { facts : script; symbols_used : int array; summed : int array; summed_weights : float array }

type rule =
  | Interval
  | Affine_forms of affine
  | Linear of linear
  | Tighten_all
  | Tighten_listed of targets list
  | Lemmas of int array  (* a branch where each is at least 0, and a last one where none is *)
  | Forms of usage list array  (* for each row *)
  | Monotone of script
  | Products of products array  (* one for each leaf *)
  | Relations of relation array  (* one for each leaf *)

and tree = {
  order : script;  (* the nodes that the terms and the proof's variables read *)
  bounded : int array;  (* the variables that `tighten` bounds *)
  actions : int array;
  arguments : int array;
  children : int array;
  values : float array;  (* for each step *)
  rules : rule array;
}

and relation = {
  shared : int array;  (* the terms that every goal has, and that bound the differences *)
  setup : script;
  sources : int array;  (* its inputs *)
  widths : float array;  (* of their sides *)
  paired : int array;  (* the residues of its pairs *)
  links : link list;
  goals : alternative array;  (* in its own terms *)
  steps : tree;
}

type t = {
  helpers : helper list;
  forms : form list;
  secants : secant list;
  restated : (int * int) list;  (* each maximum, with the ReLU that it equals *)
  tree : tree;
}

let pair first second () =
  let a = first () in
  (a, second ())

let slopes () =
  let neurons = ints () in
  { neurons; codes = text () }

let weights () =
  let operands = variables () in
  List.combine operands (rationals ())

let node () =
  match text () with
  | "affine" ->
      let row = weights () in
      Affine (row, rational ())
  | "product" ->
      let a = count () in
      Product (a, count ())
  | "maximum" ->
      let a = count () in
      Maximum (a, count ())
  | "apply" ->
      let f = function_ () in
      Apply (f, count ())
  | "pi" -> Pi
  | "noise" ->
      let terms = weights () in
      let offset = rational () in
      let relative = rational () in
      let absolute = rational () in
      Noise { terms; offset; relative; absolute; limit = rational () }
  | name -> failwith ("unknown node " ^ name)

let condensing () =
  let condensed_nodes = list node in
  let images, owners = pair ints ints () in
  { condensed_nodes; image = (fun k -> natural images.(k)); owner = (fun k -> natural owners.(k)) }

let optional_variable () = match int () with -1 -> None | k -> Some (natural k)

let curve () =
  let result, argument = pair count count () in
  { result; argument; between = ints () }

let usage () =
  let needs, curves = pair ints (fun () -> list curve) () in
  let form = optional_variable () in
  let members, member_units = pair ints floats () in
  { needs; curves; form; members; member_units }

let link () =
  let original, copy = pair count count () in
  let there, back = pair ints ints () in
  { original; copy; there; back }

let products () =
  let facts, symbols_used = pair ints ints () in
  let summed, summed_weights = pair ints floats () in
  { facts; symbols_used; summed; summed_weights }

let rec rule () =
  match text () with
  | "interval" -> Interval
  | "affine" ->
      let term_weights, named = pair floats ints () in
      let zonotope, second_order = pair bool bool () in
      let backward = bool () in
      Affine_forms { term_weights; named; zonotope; second_order; backward; roots = floats () }
  | "linear" ->
      let multipliers, slopes = pair floats slopes () in
      let held_count = count () in
      let held, forces = pair ints floats () in
      let shallow, reuse = pair bool bool () in
      Linear { multipliers; slopes; held_count; held; forces; shallow; reuse; empty = bool () }
  | "tighten" -> Tighten_all
  | "targets" ->
      Tighten_listed (List.map (fun (sides, target_slopes) -> { sides; target_slopes }) (list (pair ints slopes)))
  | "lemmas" -> Lemmas (ints ())
  | "forms" -> Forms (array (fun () -> list usage))
  | "monotone" -> Monotone (ints ())
  | "products" -> Products (array products)
  | "relation" -> Relations (array relation)
  | name -> failwith ("unknown rule " ^ name)

and tree () =
  let order, bounded = pair ints ints () in
  let actions, arguments = pair ints ints () in
  let children, values = pair ints floats () in
  { order; bounded; actions; arguments; children; values; rules = array rule }

and relation () =
  let shared, setup = pair ints ints () in
  let sources, widths = pair ints floats () in
  let paired = ints () in
  let links = list link in
  let goals = array (fun () -> list term) in
  { shared; setup; sources; widths; paired; links; goals; steps = tree () }

let polynomial () =
  let monomial (coefficient, factors) = List.fold_left (fun e k -> Mul (Var k, e)) (Num coefficient) factors in
  let zero = Num (of_zarith Q.zero) in
  List.fold_left (fun sum term -> Add (monomial term, sum)) zero (list (pair rational variables))

let law () =
  let name = text () in
  let f = option function_ in
  let arguments = list polynomial in
  let number = function Add (Num a, _) | Num a -> a | _ -> failwith "a law needs a number" in
  match (name, f, arguments, variables ()) with
  | "same", Some f, [ a ], [ y; z ] -> Same (f, a, y, z)
  | "at zero", Some f, [], [ y ] -> AtZero (f, y)
  | "sin mirror", _, [ a ], [ y; z ] -> SinMirror (a, y, z)
  | "cos mirror", _, [ a ], [ y; z ] -> CosMirror (a, y, z)
  | "sin sum", _, [ a; b ], [ y; sa; ca; sb; cb ] -> SinSum (a, b, y, sa, ca, sb, cb)
  | "cos sum", _, [ a; b ], [ y; sa; ca; sb; cb ] -> CosSum (a, b, y, sa, ca, sb, cb)
  | "cos cos", _, [ a; b ], [ y; z; minus; plus ] -> CosCos (a, b, y, z, minus, plus)
  | "sin sin", _, [ a; b ], [ y; z; minus; plus ] -> SinSin (a, b, y, z, minus, plus)
  | "sin cos", _, [ a; b ], [ y; z; minus; plus ] -> SinCos (a, b, y, z, minus, plus)
  | "sin cubic", _, [ a ], [ y; tail ] -> SinAsCubic (a, y, tail)
  | "cos curve", _, [ a ], [ y; tail ] -> CosAsCurve (a, y, tail)
  | "abs squared", _, [ a ], [ y ] -> AbsSquared (a, y)
  | "relu squared", _, [ a ], [ y ] -> ReluSquared (a, y)
  | "relu mirror", _, [ a ], [ y; z ] -> ReluMirror (a, y, z)
  | "maximum", _, [], [ y; a; b; relu ] -> MaximumByRelu (y, a, b, relu)
  | "at point", Some f, [ x; exact ], [ y ] -> AtPoint (f, y, number x, number exact)
  | "unfolded", _, [ a ], [ y ] -> Unfolded (y, a)
  | _ -> failwith ("unknown law " ^ name)

let set () = Hashtbl.mem (Hashtbl.of_seq (Seq.map (fun k -> (k, ())) (Array.to_seq (ints ()))))

let form () =
  let subject = count () in
  let entries = list (pair (pair optional_variable optional_variable) count) in
  let uses = list (pair polynomial law) in
  { subject; entries; uses; opaque = set () }

let helper () =
  if bool () then
    let f, (a, b) = pair function_ (pair count count) () in
    Chord (f, a, b)
  else Node (node ())

let secant () =
  match ints () with
  | [| residue; left; right; slope; difference; change |] -> { residue; left; right; slope; difference; change }
  | _ -> failwith "a secant has six variables"

let read () =
  let helpers = list helper in
  let forms = list form in
  let secants = list secant in
  let restated = list (pair count count) in
  { helpers; forms; secants; restated; tree = tree () }

(* For the generator. Each field has a list of nodes, with the nodes of their two derivatives. *)
let guesses (obligation : obligation) =
  let nodes = Array.of_list obligation.nodes in
  let varies k = k >= obligation.inputs && operands nodes.(k - obligation.inputs) <> [] in
  let companions = Hashtbl.of_seq (List.to_seq (list (pair count count))) in
  let companion_node k = Option.value (Hashtbl.find_opt companions k) ~default:0 in
  let opaque = set () in
  let table (field, jets) =
    let holders = Hashtbl.create 64 in
    List.iter (fun (_, (a, b)) -> List.iter (fun k -> if varies k then Hashtbl.replace holders k ()) [ a; b ]) jets;
    let entry (k, (a, b)) = (k, ((a, b), fun j -> j <> a && j <> b && Hashtbl.mem holders j)) in
    (field, Hashtbl.of_seq (Seq.map entry (List.to_seq jets)))
  in
  let tables = List.map table (list (pair variables (fun () -> list (pair count (pair count count))))) in
  let jet_nodes field k = Option.bind (List.assoc_opt field tables) (fun table -> Hashtbl.find_opt table k) in
  { companion_node; unexpanded = opaque; jet_nodes }
