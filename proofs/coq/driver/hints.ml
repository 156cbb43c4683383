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
}

type targets = { sides : int array; target_slopes : slopes }

type rule =
  | Interval
  | Affine_forms of float array
  | Linear of linear
  | Tighten_all
  | Tighten_listed of targets list
  | Lemmas of int array  (* a branch where each is at least 0, and a last one where none is *)
  | Forms of int array array  (* for each row, the forms to try *)
  | Unaided

(* A node that varies only with one variable, through the nodes between. *)
type curve = { result : int; argument : int; between : int array }

(* How to use a form: the nodes to enclose first, and a unit for each member of its basis. *)
type usage = { needs : int array; curves : curve list; members : int array; member_units : float array }

type t = {
  helpers : node list;
  forms : form list;
  usages : usage array;
  order : int array;  (* the nodes that the terms and the proof's variables read *)
  bounded : int array;  (* the variables that `tighten` bounds *)
  restated : (int * int) list;  (* each maximum, with the ReLU that it equals *)
  actions : int array;
  arguments : int array;
  children : int array;
  values : float array;  (* for each step *)
  rules : rule array;
}

let pair first second () =
  let a = first () in
  (a, second ())

let slopes () =
  let neurons = ints () in
  { neurons; codes = text () }

let rule () =
  match text () with
  | "interval" -> Interval
  | "affine" -> Affine_forms (floats ())
  | "linear" ->
      let multipliers = floats () in
      let slopes = slopes () in
      let held_count = count () in
      let held, forces = pair ints floats () in
      let shallow, reuse = pair bool bool () in
      Linear { multipliers; slopes; held_count; held; forces; shallow; reuse }
  | "tighten" -> Tighten_all
  | "targets" ->
      Tighten_listed (List.map (fun (sides, target_slopes) -> { sides; target_slopes }) (list (pair ints slopes)))
  | "lemmas" -> Lemmas (ints ())
  | "forms" -> Forms (array ints)
  | _ -> Unaided

let polynomial () =
  let monomial (coefficient, factors) = List.fold_left (fun e k -> Mul (Var k, e)) (Num coefficient) factors in
  let zero = Num (of_zarith Q.zero) in
  List.fold_left (fun sum term -> Add (monomial term, sum)) zero (list (pair rational variables))

let law () =
  let name = text () in
  let f = option function_ in
  let arguments = list polynomial in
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
  | _ -> failwith ("unknown law " ^ name)

let set () = Hashtbl.mem (Hashtbl.of_seq (Seq.map (fun k -> (k, ())) (Array.to_seq (ints ()))))

let form () =
  let member () = match int () with -1 -> None | k -> Some (natural k) in
  let subject = count () in
  let entries = list (pair (pair member member) count) in
  let uses = list (pair polynomial law) in
  let opaque = set () in
  let needs = ints () in
  let curve ((result, argument), between) = { result; argument; between } in
  let curves = List.map curve (list (pair (pair count count) ints)) in
  let members, member_units = pair ints floats () in
  ({ subject; entries; uses; opaque }, { needs; curves; members; member_units })

let read () =
  let helpers = list node in
  let forms, usages = List.split (list form) in
  let order, bounded = pair ints ints () in
  let restated = list (pair count count) in
  let actions, arguments = pair ints ints () in
  let children, values = pair ints floats () in
  let rules = array rule in
  let usages = Array.of_list usages in
  { helpers; forms; usages; order; bounded; restated; actions; arguments; children; values; rules }

(* For the generator. Each field has a list of nodes, with the nodes of their two derivatives. *)
let guesses (obligation : obligation) companion_node =
  let nodes = Array.of_list obligation.nodes in
  let varies k = k >= obligation.inputs && operands nodes.(k - obligation.inputs) <> [] in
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
