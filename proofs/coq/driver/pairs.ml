(* Lets a pass bound f(a) − f(b) as slope·(a − b), where that is closer than bounding each alone. Not trusted.

   The residue of a pair is 0, so any multiple of it may be added to a pass. A pass in floating point finds the
   multiples first, by the choices of checker/outward/kernel/graph/nodes/pairs.py. *)

open Proved
open Nodes
module Z = Big

let of_change g k = match g.roles.(k) with Change pair -> Some pair | _ -> None
let argument g k = match g.nodes.(k) with Some (Apply (_, a)) -> a | _ -> k
let is_relu g k = match g.nodes.(k) with Some (Apply (Relu, _)) -> true | _ -> false

let bends g cell (pair : Hints.secant) =
  let bent k = (not (is_relu g k)) || Option.fold ~none:false ~some:is_unstable (get cell (argument g k)) in
  bent pair.left || bent pair.right

(* The chords of the two envelopes of slope·difference. *)
let lines g cell (pair : Hints.secant) =
  match (get cell pair.slope, get cell pair.difference) with
  | Some s, Some d ->
      let above = Z.max d.hi Z.zero and below = Z.max (Z.neg d.lo) Z.zero in
      let tilt = Z.((s.hi - s.lo) * above / max one (above + below)) in
      Planes (pair.change, (Z.sub s.hi tilt, Z.zero), (Z.add s.lo tilt, Z.zero))
  | _ -> Flatten pair.change

(* The two lines of a variable in its one operand: their slopes, and their heights at the operand's middle. *)
type band = { low_slope : Float.t; high_slope : Float.t; low : Float.t; high : Float.t; half_width : Float.t }

let band g cell k operand =
  let x = Option.get (get cell operand) and own = Option.get (get cell k) in
  let l = to_float g x.lo and h = to_float g x.hi in
  let middle = (l +. h) /. 2. and half_width = (h -. l) /. 2. in
  let rec slope = function Zero -> 0. | Entry (j, a, rest) -> if j = operand then to_float g a else slope rest in
  let at_middle bound = function
    | Flat -> (0., to_float g bound)
    | Line (row, shift) -> (slope row, (slope row *. middle) +. to_float g shift)
  in
  if is_relu g k then (* its present lines may be those of a hint *)
    let lower, upper = relu_slopes g x in
    let low_slope = to_float g lower and high_slope = to_float g upper in
    { low_slope; high_slope; low = low_slope *. middle; high = high_slope *. (middle -. Float.min l 0.); half_width }
  else
    let low_slope, low = at_middle own.lo own.below and high_slope, high = at_middle own.hi own.above in
    { low_slope; high_slope; low; high; half_width }

let prefers_change g cell (pair : Hints.secant) ~from_below =
  let of_value k = band g cell k (argument g k) in
  match (of_value pair.left, of_value pair.right, band g cell pair.change pair.difference) with
  | exception Invalid_argument _ -> false (* something has no bounds *)
  | a, b, together ->
      let radius = (a.half_width +. b.half_width) /. 2. in
      if from_below then together.low > a.low -. b.high -. (radius *. Float.abs (a.low_slope -. b.high_slope))
      else together.high < a.high -. b.low +. (radius *. Float.abs (a.high_slope -. b.low_slope))

(* The multiple of each residue, for a lower bound on Σ weight·variable. *)
let forces g cell ~stop weighted =
  let top = List.fold_left (fun most (k, _) -> max most k) 0 weighted in
  let c = g.coefficients and found = ref [] in
  let add k a = c.(k) <- c.(k) +. a in
  let rec add_row a = function
    | Zero -> ()
    | Entry (j, w, rest) ->
        add j (a *. to_float g w);
        add_row a rest
  in
  let reroute (pair : Hints.secant) =
    let p = c.(pair.left) and q = -.c.(pair.right) in
    let common = Float.max (Float.min p q) 0. +. Float.min (Float.max p q) 0. in
    if common <> 0. && bends g cell pair && prefers_change g cell pair ~from_below:(common > 0.) then (
      found := (pair.residue, -.common) :: !found;
      add pair.left (-.common);
      add pair.right common;
      add pair.change common)
  in
  let substitute k a =
    match Option.map (fun x -> if a > 0. then x.below else x.above) (get cell k) with
    | Some (Line (row, _)) -> add_row a row
    | _ -> ()
  in
  if top > g.first_pair then (
    Array.fill c 0 (Array.length c) 0.;
    List.iter (fun (k, w) -> add k w) weighted;
    for k = top downto g.first_pair do
      match g.roles.(k) with
      | Residue pair -> if of_change g pair.change <> None then reroute pair
      | _ -> if c.(k) <> 0. && not (stop k) then substitute k c.(k)
    done);
  !found
