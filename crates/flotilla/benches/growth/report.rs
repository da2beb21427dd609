//! The table of figures. Each row is printed as soon as it is known, since a whole run is long.

use std::process::ExitCode;

use crate::Options;

/// How much worse a figure may be at the larger size.
pub const GROWTH: f64 = 1.3;

pub struct Report {
    missed: usize,
}

impl Report {
    pub fn start(options: &Options) -> Self {
        match &options.other.kubeconfig {
            Some(file) => println!("The figures are those of the control plane in {}.", file.display()),
            None => println!("Time, CPU and memory are those of `flotilla serve`, from {}.", options.binary.display()),
        }
        if options.scale < 100 {
            println!("The counts are at {}%, where the limits mean little.", options.scale);
        }
        Self { missed: 0 }
    }

    pub fn section(&self, title: &str) {
        println!("\n{title}");
    }

    pub fn figure(&self, what: &str, value: f64, unit: &str) {
        println!("{}", row(what, value, unit).trim_end());
    }

    pub fn at_most(&mut self, what: &str, value: f64, unit: &str, limit: f64) {
        let is_met = value <= limit;
        self.missed += usize::from(!is_met);
        println!("{} at most {limit:<6} {}", row(what, value, unit), if is_met { "ok" } else { "MISSED" });
    }

    /// More about the row above.
    pub fn detail(&self, text: &str) {
        println!("      {text}");
    }

    pub fn finish(self) -> ExitCode {
        if self.missed == 0 {
            println!("\nNo limit is missed.");
            return ExitCode::SUCCESS;
        }
        println!("\nLimits missed: {}.", self.missed);
        ExitCode::FAILURE
    }
}

fn row(what: &str, value: f64, unit: &str) -> String {
    let decimals = [100.0, 10.0].into_iter().filter(|bound| value.abs() < *bound).count();
    format!("  {what:<62}{value:>9.decimals$} {unit:<6}")
}
