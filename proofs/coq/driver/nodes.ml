(* What the search knows of the graph, and its conversions of numbers. Not trusted. *)

open Proved
module Z = Big

type role =
  | Plain
  | Source  (* a helper that stands for an input, so that passes end there *)
  | Residue of Hints.secant
  | Change of Hints.secant  (* of a pair of neurons *)

type t = {
  unit : Z.t;
  nodes : node option array;  (* by variable; an input or a chord has none *)
  roles : role array;
  readers : int list array;  (* the functions and products that read each variable *)
  only_rectified : bool array;  (* nothing but ReLUs reads it *)
  mixed : bool array;  (* a pass may bound it better than intervals do *)
  relu_of : (int, int) Hashtbl.t;  (* for a maximum *)
  forms : form array;
  first_pair : int;  (* no pair of the present tree has an earlier residue *)
  coefficients : Float.t array;  (* room for a pass in floating point *)
}

(* Each relation of a proof. They do not nest. *)
let relations (tree : Hints.tree) =
  List.concat_map (function Hints.Relations each -> Array.to_list each | _ -> []) (Array.to_list tree.rules)

let roles count (hints : Hints.t) =
  let roles = Array.make count Plain in
  List.iter (fun (secant : Hints.secant) -> roles.(secant.residue) <- Residue secant) hints.secants;
  let add_pair k = match roles.(k) with Residue pair -> roles.(pair.change) <- Change pair | _ -> () in
  let add (relation : Hints.relation) =
    Array.iter (fun k -> roles.(k) <- Source) relation.sources;
    Array.iter add_pair relation.paired
  in
  List.iter add (relations hints.tree);
  roles

let create unit (obligation : obligation) (hints : Hints.t) =
  let helpers = List.map (function Node node -> Some node | Chord _ -> None) hints.helpers in
  let listed = Array.of_list (List.map Option.some obligation.nodes @ helpers) in
  let nodes = Array.append (Array.make obligation.inputs None) listed in
  let count = Array.length nodes in
  let roles = roles count hints in
  let readers = Array.make count [] and only_rectified = Array.make count true in
  let varies = Array.make count true and mixings = Array.make count 0 in
  let visit k node =
    let read = operands node in
    let moving = List.filter (fun a -> varies.(a)) read in
    (match node with Apply _ | Product _ -> List.iter (fun a -> readers.(a) <- k :: readers.(a)) read | _ -> ());
    (match node with Apply (Relu, _) -> () | _ -> List.iter (fun a -> only_rectified.(a) <- false) read);
    varies.(k) <- (match node with Noise _ -> false | _ -> moving <> []);
    if varies.(k) && roles.(k) != Source then
      mixings.(k) <- List.fold_left (fun most a -> max most mixings.(a)) 0 moving + min 1 (List.length moving - 1)
  in
  Array.iteri (fun k -> Option.iter (visit k)) nodes;
  List.iter (List.iter (fun t -> only_rectified.(t.left_side) <- false)) obligation.alternatives;
  {
    unit;
    nodes;
    roles;
    readers;
    only_rectified;
    mixed = Array.map (fun m -> m > 1) mixings;
    relu_of = Hashtbl.of_seq (List.to_seq hints.restated);
    forms = Array.of_list hints.forms;
    first_pair = count;
    coefficients = Array.make count 0.;
  }

(* ---- Numbers ---- *)

(* The unit is a power of two. *)
let to_float g n =
  let excess = max 0 (Z.numbits n - 1000) in
  Float.ldexp (Z.to_float (Z.shift_right n excess)) (excess + 1 - Z.numbits g.unit)

let scaled factor x = if Float.is_finite x then Q.to_bigint (Q.mul (Q.of_float x) (Q.of_bigint factor)) else Z.zero
let in_units g = scaled g.unit
let rational x = Reader.of_zarith (if Float.is_finite x then Q.of_float x else Q.one)

(* Σ factor·weight·variable. *)
let vector factor weighted =
  let entry (k, w) = if w = 0. then None else Some (scaled factor w, Entry (k, Z.one, Zero)) in
  combination (List.filter_map entry weighted)

let largest_weight weighted = List.fold_left (fun most (_, w) -> Float.max most (Float.abs w)) 0. weighted

let normalised weighted =
  let largest = largest_weight weighted in
  List.map (fun (k, w) -> (k, w /. largest)) weighted

let is_unstable x = Z.sign x.lo < 0 && Z.sign x.hi > 0

(* The default slopes below and above a ReLU. *)
let relu_slopes g x =
  if Z.sign x.hi <= 0 then (Z.zero, Z.zero)
  else if Z.sign x.lo >= 0 then (g.unit, g.unit)
  else
    let mostly_on = Z.(gt (of_int 1024 * x.hi) (of_int (-1025) * x.lo)) in
    ((if mostly_on then g.unit else Z.zero), Z.(g.unit * x.hi / (x.hi - x.lo)))
