// Reads `a b` from standard input, and answers each line with `y flags`.
module bench;
  localparam STDIN = 32'h8000_0000;
  reg [7:0] a, b;
  wire [7:0] y;
  wire [4:0] flags;

  multiplier dut (a, b, y, flags);

  initial while ($fscanf(STDIN, "%h %h", a, b) == 2) begin
    #1 $display("%h %h", y, flags);
    $fflush;
  end
endmodule
